// IoU of many pairs. Upright bounds pick out the few that may overlap, a vector at a time.
#include <vector>

#include "npu_ops/kernels/execution.h"
#include "npu_ops/kernels/geometry.h"

namespace npu_ops {
namespace {

constexpr int64_t kTaskPairs = 256;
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
  return IsInRange(thinnest, longest) && longest / thinnest <= kSafeRatio;
}

struct Measure {
  bool of_first, safe;
  std::atomic<int64_t>& doubtful;

  double operator()(const Box& first, const Box& second) const {
    if (safe || !IsDoubtful(first, second, of_first)) return Max(Overlap(first, second, of_first), 0);
    ++doubtful;
    return -1;
  }
};

template <typename T>
int64_t Aligned(const Overlapping& job, T* results, Execution execution) {
  std::atomic<int64_t> doubtful = 0;
  const bool fitted = InParallel(CeilDiv(job.rows, kTaskPairs), execution.threads, [&](int, int64_t task) {
    const int64_t start = task * kTaskPairs, count = std::min(kTaskPairs, job.rows - start);
    const Prepared first(job.first + 5 * start, count), second(job.second + 5 * start, count);
    const Measure measure{job.of_first, AreSafe(first, second), doubtful};
    for (int64_t at = 0; at < count; ++at) {
      results[start + at] = first.Bound(at).Meets(second.Bound(at)) ? measure(first.boxes[at], second.boxes[at]) : 0;
    }
  });
  return fitted ? doubtful.load() : -1;
}

template <typename T>
void FillRow(const Box& box, Bounds bounds, const Prepared& second, int64_t start, int64_t end, const Measure& measure, T* row) {
  constexpr int64_t kWord = 64;
  std::fill(row + start, row + end, T(0));
  for (; start < end; start += kWord) {
    const int64_t count = std::min(kWord, end - start);
    uint64_t near = 0;
    for (int64_t at = 0; at < count; ++at) near |= uint64_t(bounds.Meets(second.Bound(start + at))) << at;
    for (; near; near &= near - 1) {
      const int64_t column = start + __builtin_ctzll(near);
      row[column] = measure(box, second.boxes[column]);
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
    const Measure measure{job.of_first, AreSafe(first, second), doubtful};
    Vectorised(execution.instructions, [&](auto) {
      for (int64_t row = top; row < std::min(top + kTaskRows, job.rows); ++row) {
        FillRow(first.boxes[row], first.Bound(row), second, start, end, measure, results + row * job.columns);
      }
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
