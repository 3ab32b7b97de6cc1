#include "detectors/kernels/targets.h"

#if defined(__x86_64__)
SAMESIGHT_BEGIN(SAMESIGHT_AVX512)
#define DETECTORS_LANES 16
namespace detectors::avx512 {
#include "detectors/kernels/vectorised.inc"
}
SAMESIGHT_END
#endif
