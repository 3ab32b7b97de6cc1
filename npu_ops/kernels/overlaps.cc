// IoU of many pairs. Upright bounds pick out the few that may overlap, and those are computed a vector at a time.
#include <vector>

#include "npu_ops/kernels/execution.h"
#include "npu_ops/kernels/geometry.h"

namespace npu_ops {
namespace {

constexpr int64_t kTile = 256;
constexpr int64_t kTaskRows = 64;

struct Prepared {
  std::vector<Box> boxes;
  std::vector<double> left, top, right, bottom;
  double thinnest = INFINITY, longest = 0;

  Prepared(const double* rows, int64_t count) : boxes(count), left(count), top(count), right(count), bottom(count) {
    for (int64_t index = 0; index < count; ++index) {
      const Box& box = boxes[index] = Box::From(rows + 5 * index);
      const Bounds bounds = box.Bound();
      left[index] = bounds.left, top[index] = bounds.top, right[index] = bounds.right, bottom[index] = bounds.bottom;
      if (!box.HasArea()) continue;
      thinnest = Min(thinnest, Min(box.width, box.height));
      longest = Max(longest, Max(box.width, box.height));
    }
  }

  Bounds Bound(int64_t index) const { return {left[index], top[index], right[index], bottom[index]}; }
};

bool AreSafe(const Prepared& first, const Prepared& second) {
  const double thinnest = Min(first.thinnest, second.thinnest), longest = Max(first.longest, second.longest);
  return longest <= kSafeRatio * thinnest && thinnest > 1e-75 && longest < 1e75;
}

// Boxes by field, as vectors load them.
struct Tile {
  double x[kTile], y[kTile], width[kTile], height[kTile], angle[kTile], cos[kTile], sin[kTile];

  void Set(int64_t at, const Box& box) {
    x[at] = box.x, y[at] = box.y, width[at] = box.width, height[at] = box.height;
    angle[at] = box.angle, cos[at] = box.cos, sin[at] = box.sin;
  }

  Box operator[](int64_t at) const { return {x[at], y[at], width[at], height[at], angle[at], cos[at], sin[at]}; }
};

// Gathers pairs until it has a tile of them.
template <typename T>
class Pairs {
 public:
  Pairs(bool of_first, bool safe, std::atomic<int64_t>& doubtful) : of_first_(of_first), safe_(safe), doubtful_(doubtful) {}

  void Add(const Box& first, const Box& second, T* result) {
    first_.Set(count_, first), second_.Set(count_, second);
    results_[count_++] = result;
  }

  bool Lacks(int64_t room) const { return count_ + room > kTile; }

  void Finish() {
    double overlaps[kTile];
    const int64_t count = count_;
    const double of_first = of_first_;
    for (int64_t at = 0; at < count; ++at) overlaps[at] = Overlap(first_[at], second_[at], of_first > 0);
    for (int64_t at = 0; at < count; ++at) {
      const bool doubtful = !safe_ && IsDoubtful(first_[at], second_[at], of_first_);
      if (doubtful) ++doubtful_;
      *results_[at] = doubtful ? -1 : Max(overlaps[at], 0);
    }
    count_ = 0;
  }

 private:
  const bool of_first_, safe_;
  std::atomic<int64_t>& doubtful_;
  Tile first_, second_;
  T* results_[kTile];
  int64_t count_ = 0;
};

template <typename T>
int64_t Aligned(const Overlapping& job, T* results, Execution execution) {
  std::atomic<int64_t> doubtful = 0;
  const bool fitted = InParallel(CeilDiv(job.rows, kTile), execution.threads, [&](int, int64_t task) {
    const int64_t start = task * kTile, count = std::min(kTile, job.rows - start);
    const Prepared first(job.first + 5 * start, count), second(job.second + 5 * start, count);
    Pairs<T> pairs(job.of_first, AreSafe(first, second), doubtful);
    for (int64_t at = 0; at < count; ++at) {
      results[start + at] = 0;
      if (first.Bound(at).Meets(second.Bound(at))) pairs.Add(first.boxes[at], second.boxes[at], results + start + at);
    }
    Vectorised(execution.instructions, [&](auto) { pairs.Finish(); });
  });
  return fitted ? doubtful.load() : -1;
}

template <typename T>
void AddRow(const Box& box, Bounds bounds, const Prepared& second, int64_t start, int64_t end, T* results, Pairs<T>& pairs) {
  constexpr int64_t kWord = 64;
  for (; start < end; start += kWord) {
    const int64_t count = std::min(kWord, end - start);
    uint64_t near = 0;
    for (int64_t at = 0; at < count; ++at) near |= uint64_t(bounds.Meets(second.Bound(start + at))) << at;
    if (pairs.Lacks(kWord)) pairs.Finish();
    for (; near; near &= near - 1) {
      const int64_t column = start + __builtin_ctzll(near);
      pairs.Add(box, second.boxes[column], results + column);
    }
  }
}

template <typename T>
int64_t Pairwise(const Overlapping& job, T* results, Execution execution) {
  constexpr int64_t kTaskColumns = 4096;
  const Prepared first(job.first, job.rows), second(job.second, job.columns);
  const int64_t strips = CeilDiv(job.columns, kTaskColumns);
  std::atomic<int64_t> doubtful = 0;
  AskForHugePages(results, job.rows * job.columns * sizeof(T));
  InParallel(CeilDiv(job.rows, kTaskRows) * strips, execution.threads, [&](int, int64_t task) {
    const int64_t top = task / strips * kTaskRows, start = task % strips * kTaskColumns;
    const int64_t end = std::min(start + kTaskColumns, job.columns);
    Pairs<T> pairs(job.of_first, AreSafe(first, second), doubtful);
    Vectorised(execution.instructions, [&](auto) {
      for (int64_t row = top; row < std::min(top + kTaskRows, job.rows); ++row) {
        T* line = results + row * job.columns;
        std::fill(line + start, line + end, T(0));
        AddRow(first.boxes[row], first.Bound(row), second, start, end, line, pairs);
      }
      pairs.Finish();
    });
  });
  return doubtful;
}

template <typename T>
int64_t Overlaps(const Overlapping& job, void* results, Execution execution) {
  return (job.aligned ? Aligned<T> : Pairwise<T>)(job, static_cast<T*>(results), execution);
}

}  // namespace

int64_t npu_ops_overlaps(const Overlapping* job, void* overlaps, Execution execution) try {
  return (job->doubles ? Overlaps<double> : Overlaps<float>)(*job, overlaps, execution);
} catch (const std::bad_alloc&) {
  return -1;
}

}  // namespace npu_ops
