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
