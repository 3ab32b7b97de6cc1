#include "detectors/kernels/targets.h"

#if defined(__x86_64__)
DETECTORS_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#define DETECTORS_LANES 16
namespace detectors::avx512 {
#include "detectors/kernels/vectorised.inc"
}
DETECTORS_END
#endif
