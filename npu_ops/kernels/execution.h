// Running one source on each instruction set, and sharing it among threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "npu_ops/kernels/kernels.h"
#include "samesight/base/cpp/helpers.h"

namespace npu_ops {

template <int kBytes>
using VectorBytes = std::integral_constant<int, kBytes>;

// `flatten` inlines all that the work calls, which is then compiled for these instructions.
#define NPU_OPS_TARGET(name, bytes, ...)                                                           \
  namespace name {                                                                                 \
  constexpr int64_t kVectorBytes = bytes;                                                          \
  template <typename Work>                                                                         \
  __attribute__((__VA_ARGS__)) void Call(const Work& work) { work(VectorBytes<kVectorBytes>()); } \
  }

NPU_OPS_TARGET(portable, 16, flatten)
#if defined(__x86_64__)
NPU_OPS_TARGET(avx2, 32, flatten, target(SAMESIGHT_AVX2))
NPU_OPS_TARGET(avx512, 64, flatten, target(SAMESIGHT_AVX512))
#endif

// Calls `work` with the size of a vector, as a constant.
template <typename Work>
void Vectorised(Instructions instructions, const Work& work) { SAMESIGHT_CHOOSE(instructions, Call(work)); }

// To this thread's own helpers, which are kept between calls.
void Offer(std::shared_ptr<const samesight::Helpers::Job> job, int64_t count);

// Calls `work(state, task)` for each task, with one State for each thread. False if memory ran out.
template <typename State = int, typename Work>
bool InParallel(int64_t tasks, int64_t threads, const Work& work) {
  struct Progress {
    std::atomic<int64_t> taken{0}, finished{0};
    std::atomic<bool> fitted{true};
  };
  const auto progress = std::make_shared<Progress>();
  // A helper that comes late finds no task, and so never touches `work`.
  const auto take = [progress, tasks, work = &work](int64_t) {
    State state{};
    for (int64_t task; (task = progress->taken++) < tasks; ++progress->finished) {
      try {
        if (progress->fitted) (*work)(state, task);
      } catch (const std::bad_alloc&) {
        progress->fitted = false;
      }
    }
  };
  if (tasks > 1 && threads > 1) Offer(std::make_shared<samesight::Helpers::Job>(take), threads - 1);
  take(0);
  samesight::WaitFor(progress->finished, tasks);
  return progress->fitted;
}

inline int64_t CeilDiv(int64_t count, int64_t step) { return (count + step - 1) / step; }

constexpr int64_t kHugePage = 2 << 20;

// Faulting in a fresh result by small pages takes longer than computing it.
inline void AskForHugePages([[maybe_unused]] void* start, [[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE)
  const uintptr_t first = (uintptr_t(start) + kHugePage - 1) & -kHugePage, end = (uintptr_t(start) + bytes) & -kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

}  // namespace npu_ops
