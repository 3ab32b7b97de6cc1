#include "detectors/kernels/targets.h"

#define DETECTORS_LANES 4
namespace detectors::portable {
#include "detectors/kernels/vectorised.inc"
}
