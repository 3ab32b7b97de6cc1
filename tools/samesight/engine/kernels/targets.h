// The kernels are one source, compiled for each of these instruction sets.
#pragma once

// Everything that they include comes first, so that no shared inline function gets their instructions.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <utility>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "step.h"

#define SAMESIGHT_DECLARE(target)                                   \
  namespace samesight::target {                                     \
  extern const int64_t kLanesOfTarget, kPanelOfTarget;              \
  Step* NewStep(const Operation& operation, int64_t threads);       \
  }

SAMESIGHT_DECLARE(portable)
SAMESIGHT_DECLARE(avx2)
SAMESIGHT_DECLARE(avx512)

#define SAMESIGHT_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define SAMESIGHT_BEGIN(features) SAMESIGHT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SAMESIGHT_END SAMESIGHT_PRAGMA(clang attribute pop)
#else
#define SAMESIGHT_BEGIN(features) SAMESIGHT_PRAGMA(GCC push_options) SAMESIGHT_PRAGMA(GCC target(features))
#define SAMESIGHT_END SAMESIGHT_PRAGMA(GCC pop_options)
#endif
