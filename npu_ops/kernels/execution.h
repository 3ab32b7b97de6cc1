// Running one source on each instruction set, and sharing it among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>
#include <type_traits>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "npu_ops/kernels/kernels.h"

namespace npu_ops {

template <int kBytes>
using VectorBytes = std::integral_constant<int, kBytes>;

// `flatten` inlines all that the work calls, which is then compiled for the caller's instructions.
template <typename Work>
__attribute__((flatten)) void OnPortable(const Work& work) { work(VectorBytes<16>()); }

#if defined(__x86_64__)
template <typename Work>
__attribute__((flatten, target("avx2,fma"))) void OnAvx2(const Work& work) { work(VectorBytes<32>()); }

template <typename Work>
__attribute__((flatten, target("avx2,fma,avx512f,avx512dq,avx512vl,avx512bw"))) void OnAvx512(const Work& work) {
  work(VectorBytes<64>());
}
#endif

inline int64_t BytesOfVector([[maybe_unused]] Instructions instructions) {
#if defined(__x86_64__)
  if (instructions == Instructions::kAvx512) return 64;
  if (instructions == Instructions::kAvx2) return 32;
#endif
  return 16;
}

// Calls `work` with the size of a vector, as a constant.
template <typename Work>
void Vectorised([[maybe_unused]] Instructions instructions, const Work& work) {
#if defined(__x86_64__)
  if (instructions == Instructions::kAvx512) return OnAvx512(work);
  if (instructions == Instructions::kAvx2) return OnAvx2(work);
#endif
  OnPortable(work);
}

// Calls `work(state, task)` for each task, with one State for each thread. False if memory ran out.
template <typename State = int, typename Work>
bool InParallel(int64_t tasks, int64_t threads, const Work& work) {
  std::atomic<bool> fitted = true;
#pragma omp parallel num_threads(std::max<int64_t>(threads, 1)) if (tasks > 1)
  {
    State state{};
#pragma omp for schedule(dynamic)
    for (int64_t task = 0; task < tasks; ++task) {
      try {
        if (fitted) work(state, task);
      } catch (const std::bad_alloc&) {
        fitted = false;
      }
    }
  }
  return fitted;
}

inline int64_t CeilDiv(int64_t count, int64_t step) { return (count + step - 1) / step; }

// Faulting in a fresh result by small pages takes longer than computing it.
inline void AskForHugePages([[maybe_unused]] void* start, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t first = (uintptr_t(start) + kPage - 1) & -kPage, end = (uintptr_t(start) + bytes) & -kPage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

}  // namespace npu_ops
