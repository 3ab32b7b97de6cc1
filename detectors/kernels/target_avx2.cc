#include "detectors/kernels/targets.h"

#if defined(__x86_64__)
DETECTORS_BEGIN("avx2,fma,f16c")
#define DETECTORS_LANES 8
namespace detectors::avx2 {
#include "detectors/kernels/vectorised.inc"
}
DETECTORS_END
#endif
