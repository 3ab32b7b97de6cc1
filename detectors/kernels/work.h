// Sharing a kernel's work among threads, and their scratch memory.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <new>
#include <thread>
#include <vector>

#include "detectors/kernels/layout.h"

namespace detectors {

// The rows of one small matrix product: with four vectors each, they fill the registers.
constexpr int64_t kRows = 6;
constexpr int64_t kLine = 64;

// This thread's memory, aligned to a cache line, or null. It is kept, since fresh pages cost more than the
// arithmetic done in them.
inline void* Scratch(int64_t bytes) {
  struct Free {
    void operator()(void* start) const { ::operator delete(start, std::align_val_t(kLine)); }
  };
  thread_local std::unique_ptr<void, Free> memory;
  thread_local int64_t size = 0;
  if (bytes > size) {
    memory.reset(::operator new(RoundUp(bytes, kLine), std::align_val_t(kLine), std::nothrow));
    size = memory ? bytes : 0;
  }
  return memory.get();
}

// Each thread takes its own run of tasks in order, so that it can ask for the next one's memory. Then it helps the others.
class Shares {
 public:
  Shares(int64_t tasks, int64_t threads) : tasks_(tasks), taken_(threads) {}

  int64_t Join() { return joined_++; }

  // Negative if none is left.
  int64_t Next(int64_t own) {
    const int64_t threads = taken_.size();
    for (int64_t turn = 0; turn < threads; ++turn) {
      const int64_t share = (own + turn) % threads, task = tasks_ * share / threads + taken_[share].count++;
      if (task < tasks_ * (share + 1) / threads) return task;
    }
    return -1;
  }

  void Finish() { ++finished_; }

  // OpenMP's barrier spins for milliseconds. On a busy machine that holds the core which the awaited thread needs.
  void Wait() const {
    const auto start = std::chrono::steady_clock::now();
    while (finished_ < tasks_) {
      if (std::chrono::steady_clock::now() - start > std::chrono::microseconds(500)) std::this_thread::sleep_for(std::chrono::microseconds(30));
    }
  }

 private:
  struct alignas(kLine) Taken {
    std::atomic<int64_t> count{0};
  };

  const int64_t tasks_;
  std::vector<Taken> taken_;
  std::atomic<int64_t> joined_{0}, finished_{0};
};

struct Task {
  int64_t first_row, rows, first_strip, end_strip;
};

// Cuts a product into blocks of rows and, where those are too few for the threads, into ranges of strips.
class Tasks {
 public:
  Tasks(int64_t rows, int64_t outputs, int64_t most_rows, int64_t threads)
      : rows_(rows), strips_(CeilDiv(outputs, kStrip)), blocks_(CeilDiv(rows, most_rows)) {
    ranges_ = std::clamp<int64_t>(threads / std::max<int64_t>(blocks_, 1), 1, strips_);
    if (ranges_ == 1) blocks_ = std::min(RoundUp(blocks_, threads), CeilDiv(rows, kRows));
  }

  int64_t count() const { return blocks_ * ranges_; }

  Task operator[](int64_t index) const {
    const int64_t block = index / ranges_, range = index % ranges_, groups = CeilDiv(rows_, kRows);
    const int64_t first = groups * block / blocks_ * kRows, end = groups * (block + 1) / blocks_ * kRows;
    return {first, std::min(end, rows_) - first, strips_ * range / ranges_, strips_ * (range + 1) / ranges_};
  }

 private:
  int64_t rows_, strips_, blocks_, ranges_;
};

}  // namespace detectors
