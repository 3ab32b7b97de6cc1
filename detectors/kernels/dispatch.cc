#include "detectors/kernels/targets.h"

namespace detectors {

Instructions detectors_instructions() { return samesight::BestInstructions(); }

bool detectors_convolve(const Convolution* convolution, Instructions instructions, int64_t threads) {
  return SAMESIGHT_CHOOSE(instructions, Convolve)(*convolution, threads);
}

bool detectors_group_norm(const Normalisation* normalisation, Instructions instructions, int64_t threads) {
  return SAMESIGHT_CHOOSE(instructions, GroupNorm)(*normalisation, threads);
}

bool detectors_roi_align(const Pooling* pooling, Instructions instructions, int64_t threads) {
  return SAMESIGHT_CHOOSE(instructions, RoiAlign)(*pooling, threads);
}

}  // namespace detectors
