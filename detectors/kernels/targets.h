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
