// An operation, cut into tasks that threads take in any order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels.h"

namespace samesight {

constexpr int64_t kLineBytes = 64, kLineFloats = 16;

constexpr int64_t CeilDiv(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t count, int64_t unit) { return CeilDiv(count, unit) * unit; }

using Regions = float* const*;

inline float* Start(const Tensor& tensor, Regions regions) { return tensor.region < 0 ? nullptr : regions[tensor.region] + tensor.offset; }

struct Range {
  int64_t first, end;
  int64_t size() const { return end - first; }
};

// One of `parts` nearly equal parts of `count` things, which are cut between whole units.
inline Range Part(int64_t index, int64_t parts, int64_t count, int64_t unit = 1) {
  const int64_t units = CeilDiv(count, unit);
  return {index * units / parts * unit, std::min(count, (index + 1) * units / parts * unit)};
}

class Step {
 public:
  explicit Step(const Operation& operation) : op_(operation) {}
  virtual ~Step() = default;

  int64_t tasks() const { return tasks_; }
  int64_t scratch_floats() const { return scratch_floats_; }
  const Operation& operation() const { return op_; }
  // `scratch` starts on a cache line.
  virtual void Run(int64_t task, Regions regions, float* scratch) const = 0;
  // For a step that can be in a chain. Lines are counted through all the images.
  virtual void RunLines(Range, Regions, float*) const {}

 protected:
  const Operation op_;
  int64_t tasks_ = 0, scratch_floats_ = 0;
};

class Program {
 public:
  std::vector<std::unique_ptr<Step>> steps;
};

}  // namespace samesight
