// Sharing a kernel's work among threads, and their scratch memory.
#pragma once

#include <cstdlib>
#include <memory>

#include "detectors/kernels/layout.h"

namespace detectors {

// The rows of one small matrix product: with four vectors each, they fill the registers.
constexpr int64_t kRows = 6;
constexpr int64_t kLine = 64;

// This thread's memory, aligned to a cache line, or null. It is kept, since fresh pages cost more than the
// arithmetic done in them.
inline void* Scratch(int64_t bytes) {
  thread_local std::unique_ptr<void, decltype(&std::free)> memory(nullptr, std::free);
  thread_local int64_t size = 0;
  if (bytes > size) {
    memory.reset(std::aligned_alloc(kLine, RoundUp(bytes, kLine)));
    size = memory ? bytes : 0;
  }
  return memory.get();
}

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
