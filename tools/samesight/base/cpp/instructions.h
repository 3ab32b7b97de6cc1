// The instruction sets that every library of kernels is compiled for, and the choice among them as it runs.
#pragma once

#include <cstdint>

namespace samesight {

// Each enumerator's processors can run those before it. The portable code is SSE2 on x86-64, and NEON on Arm.
enum class Instructions : int64_t { kPortable, kAvx2, kAvx512, kAvx512Vnni, kAvx512Bf16 };

#define SAMESIGHT_AVX2 "avx2,fma,f16c"
#define SAMESIGHT_AVX512 "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"

// The compiler's runtime counts a feature only if the system saves its registers.
inline Instructions BestInstructions() {
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA converts half floats too, which older compilers cannot ask.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Instructions::kPortable;
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) return Instructions::kAvx2;
  if (!__builtin_cpu_supports("avx512vnni")) return Instructions::kAvx512;
  return __builtin_cpu_supports("avx512bf16") ? Instructions::kAvx512Bf16 : Instructions::kAvx512Vnni;
#else
  return Instructions::kPortable;
#endif
}

// AVX512-BF16 multiplies twice as fast as fp32 on AMD's processors and on Cooper Lake. On Intel's later ones, which have
// AMX for that, it is half as fast.
inline bool HasFastBf16() {
#if defined(__x86_64__)
  if (__builtin_cpu_is("intel") && !__builtin_cpu_is("cooperlake")) return false;
#endif
  return BestInstructions() >= Instructions::kAvx512Bf16;
}

}  // namespace samesight

// A library has its kernels in the namespaces `portable`, `avx2` and `avx512`. This is `name` in the one for `instructions`.
#if defined(__x86_64__)
#define SAMESIGHT_CHOOSE(instructions, name)                           \
  ((instructions) >= ::samesight::Instructions::kAvx512 ? avx512::name \
   : (instructions) == ::samesight::Instructions::kAvx2 ? avx2::name   \
                                                        : portable::name)
#else
#define SAMESIGHT_CHOOSE(instructions, name) (static_cast<void>(instructions), portable::name)
#endif

// Functions between these two are compiled for the features. Include headers before them, so that no shared inline function is.
#define SAMESIGHT_PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define SAMESIGHT_BEGIN(features) SAMESIGHT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define SAMESIGHT_END SAMESIGHT_PRAGMA(clang attribute pop)
#else
#define SAMESIGHT_BEGIN(features) SAMESIGHT_PRAGMA(GCC push_options) SAMESIGHT_PRAGMA(GCC target(features))
#define SAMESIGHT_END SAMESIGHT_PRAGMA(GCC pop_options)
#endif
