#include "detectors/kernels/targets.h"

namespace detectors {

Instructions detectors_instructions() {
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA converts half floats too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Instructions::kPortable;
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) return Instructions::kAvx2;
  if (!__builtin_cpu_supports("avx512vnni")) return Instructions::kAvx512;
  return __builtin_cpu_supports("avx512bf16") ? Instructions::kAvx512Bf16 : Instructions::kAvx512Vnni;
#else
  return Instructions::kPortable;
#endif
}

bool detectors_convolve(const Convolution* convolution, [[maybe_unused]] Instructions instructions, int64_t threads) {
#if defined(__x86_64__)
  if (instructions >= Instructions::kAvx512) return avx512::Convolve(*convolution, threads);
  if (instructions == Instructions::kAvx2) return avx2::Convolve(*convolution, threads);
#endif
  return portable::Convolve(*convolution, threads);
}

bool detectors_group_norm(const Normalisation* normalisation, [[maybe_unused]] Instructions instructions, int64_t threads) {
#if defined(__x86_64__)
  if (instructions >= Instructions::kAvx512) return avx512::GroupNorm(*normalisation, threads);
  if (instructions == Instructions::kAvx2) return avx2::GroupNorm(*normalisation, threads);
#endif
  return portable::GroupNorm(*normalisation, threads);
}

bool detectors_roi_align(const Pooling* pooling, [[maybe_unused]] Instructions instructions, int64_t threads) {
#if defined(__x86_64__)
  if (instructions >= Instructions::kAvx512) return avx512::RoiAlign(*pooling, threads);
  if (instructions == Instructions::kAvx2) return avx2::RoiAlign(*pooling, threads);
#endif
  return portable::RoiAlign(*pooling, threads);
}

}  // namespace detectors
