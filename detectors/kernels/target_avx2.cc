#include "detectors/kernels/targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN(SAMESIGHT_AVX2)
#define DETECTORS_LANES 8
namespace detectors::avx2 {
#include "detectors/kernels/vectorised.inc"
}
SAMESIGHT_END
#endif
