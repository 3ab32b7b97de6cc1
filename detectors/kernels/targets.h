// The vectorised kernels are one source, compiled for each of these instruction sets.
#pragma once

// Everything that they include comes first, so that no shared inline function gets their instructions.
#include <cmath>
#include <cstring>
#include <type_traits>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "detectors/kernels/work.h"

#define DETECTORS_DECLARE(target)                                 \
  namespace detectors::target {                                   \
  bool Convolve(const Convolution& convolution, int64_t threads); \
  bool GroupNorm(const Normalisation& job, int64_t threads);      \
  bool RoiAlign(const Pooling& pooling, int64_t threads);         \
  }

DETECTORS_DECLARE(portable)
DETECTORS_DECLARE(avx2)
DETECTORS_DECLARE(avx512)

#define DETECTORS_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define DETECTORS_BEGIN(features) DETECTORS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define DETECTORS_END DETECTORS_PRAGMA(clang attribute pop)
#else
#define DETECTORS_BEGIN(features) DETECTORS_PRAGMA(GCC push_options) DETECTORS_PRAGMA(GCC target(features))
#define DETECTORS_END DETECTORS_PRAGMA(GCC pop_options)
#endif
