// Rotated RoIAlign and its gradient.
//
// A task takes one vector of channels of one image. It copies the window that the boxes touch into pixels of one
// vector each, which the cache holds, and goes through the boxes in their order. No two tasks add to one value, so
// the gradient's sums are in the same order for any number of threads.
#include <memory>

#include "npu_ops/kernels/execution.h"
#include "npu_ops/kernels/planes.h"
#include "npu_ops/kernels/sampling.h"

namespace npu_ops {
namespace {

// Boxes are taken in runs of about this many samples, which bounds the memory for those.
constexpr int64_t kRunSamples = 1 << 21;

class Scratch {
 public:
  void* Get(int64_t bytes) {
    if (bytes > size_) {
      size_ = 0;
      lines_.reset(new Line[CeilDiv(bytes, sizeof(Line))]);
      size_ = bytes;
    }
    return lines_.get();
  }

 private:
  struct alignas(64) Line {
    char bytes[64];
  };

  std::unique_ptr<Line[]> lines_;
  int64_t size_ = 0;
};

template <typename T>
struct Task {
  const Roi<T>*first, *end;
  int64_t channel;
};

template <typename T, int kBytes>
class Worker {
  using Layout = Planes<T, kBytes>;
  using Vector = typename Layout::Vector;

 public:
  Worker(const Pooling& job, const Task<T>& task, Scratch& scratch)
      : job_(job), task_(task), channels_(std::min(Layout::kLanes, job.channels - task.channel)),
        bin_count_(job.pooled_height * job.pooled_width) {
    for (const Roi<T>* roi = task.first; roi != task.end; ++roi) window_.Include(roi->window);
    if (window_.IsEmpty()) window_ = {0, 0, 0, 0};
    // An odd length keeps a column's pixels from sharing a set of the cache.
    row_ = (window_.right - window_.left) | 1;
    const int64_t pixels = (window_.bottom - window_.top) * row_;
    bins_ = static_cast<Vector*>(scratch.Get((bin_count_ + pixels) * kBytes));
    pixels_ = bins_ + bin_count_;
  }

  void Pool(const T* features, T* pooled) {
    Load(features, job_.strides);
    for (const Roi<T>* roi = task_.first; roi != task_.end; ++roi) {
      const Sample<T>* sample = roi->samples.data();
      const int64_t row = row_, origin = window_.top * row + window_.left;
      const Vector* pixels = pixels_;
      for (int64_t bin = 0; bin < bin_count_; ++bin) {
        Vector upper{}, lower{};
        for (const Sample<T>* end = roi->samples.data() + roi->bin_ends[bin]; sample != end; ++sample) {
          const Vector* at = pixels + (sample->y * row + sample->x - origin);
          upper += sample->weights[0] * at[0], lower += sample->weights[2] * at[row];
          upper += sample->weights[1] * at[1], lower += sample->weights[3] * at[row + 1];
        }
        bins_[bin] = upper + lower;
      }
      Layout::FromPixels(bins_, channels_, bin_count_, pooled + Place(*roi), bin_count_);
    }
  }

  void Spread(const T* pooled, T* features) {
    const int64_t plane = job_.height * job_.width, strides[] = {job_.channels * plane, plane, job_.width, 1};
    Load(features, strides);
    for (const Roi<T>* roi = task_.first; roi != task_.end; ++roi) {
      Layout::ToPixels(pooled + Place(*roi), bin_count_, 1, channels_, bin_count_, bins_);
      const Sample<T>* sample = roi->samples.data();
      const int64_t row = row_, origin = window_.top * row + window_.left;
      Vector* pixels = pixels_;
      for (int64_t bin = 0; bin < bin_count_; ++bin) {
        const Vector gradient = bins_[bin];
        for (const Sample<T>* end = roi->samples.data() + roi->bin_ends[bin]; sample != end; ++sample) {
          Vector* at = pixels + (sample->y * row + sample->x - origin);
          at[0] += sample->weights[0] * gradient, at[1] += sample->weights[1] * gradient;
          at[row] += sample->weights[2] * gradient, at[row + 1] += sample->weights[3] * gradient;
        }
      }
    }
    for (int64_t y = window_.top; y < std::min(window_.bottom, job_.height); ++y) {
      Layout::FromPixels(Row(y), channels_, Columns(), features + Offset(y, strides), plane);
    }
  }

 private:
  int64_t Place(const Roi<T>& roi) const { return (roi.index * job_.channels + task_.channel) * bin_count_; }
  int64_t Columns() const { return std::min(window_.right, job_.width) - window_.left; }
  Vector* Row(int64_t y) const { return pixels_ + (y - window_.top) * row_; }

  int64_t Offset(int64_t y, const int64_t* strides) const {
    return task_.first->image * strides[0] + task_.channel * strides[1] + y * strides[2] + window_.left * strides[3];
  }

  // The window can reach one pixel beyond the map, and has zeros there.
  void Load(const T* features, const int64_t* strides) {
    for (int64_t y = window_.top; y < window_.bottom; ++y) {
      const int64_t count = y < job_.height ? Columns() : 0;
      if (count) Layout::ToPixels(features + Offset(y, strides), strides[1], strides[3], channels_, count, Row(y));
      std::memset(Row(y) + count, 0, (row_ - count) * kBytes);
    }
  }

  const Pooling& job_;
  const Task<T>& task_;
  const int64_t channels_, bin_count_;
  Window window_;
  int64_t row_;
  Vector *bins_, *pixels_;
};

// The next run of boxes, by image, with their samples.
template <typename T>
std::vector<Roi<T>> NextRun(const Pooling& job, int64_t& next, int64_t threads) {
  constexpr int64_t kTaskRois = 32;
  std::vector<Roi<T>> rois;
  for (int64_t samples = 0; next < job.count && samples < kRunSamples; ++next) {
    samples += rois.emplace_back(job, next).MostSamples() + job.pooled_height * job.pooled_width + 16;
  }
  std::stable_sort(rois.begin(), rois.end(), [](const Roi<T>& a, const Roi<T>& b) { return a.image < b.image; });
  const int64_t count = rois.size();
  const bool fitted = InParallel(CeilDiv(count, kTaskRois), threads, [&](int, int64_t task) {
    for (int64_t at = task * kTaskRois; at < std::min((task + 1) * kTaskRois, count); ++at) rois[at].TakeSamples(job);
  });
  if (!fitted) throw std::bad_alloc();
  return rois;
}

template <typename T, bool kBackward>
bool Run(const Pooling& job, const void* from, void* to, Execution execution) try {
  const int64_t lanes = SAMESIGHT_CHOOSE(execution.instructions, kVectorBytes) / sizeof(T);
  // Boxes are shared out too where the channels are too few for the threads, unless their sums would meet.
  const int64_t parts = kBackward ? 1 : CeilDiv(execution.threads, std::max<int64_t>(CeilDiv(job.channels, lanes), 1));
  for (int64_t next = 0; next < job.count;) {
    const std::vector<Roi<T>> rois = NextRun<T>(job, next, execution.threads);
    const int64_t most = CeilDiv(rois.size(), std::max<int64_t>(parts, 1));
    std::vector<Task<T>> tasks;
    for (const Roi<T>*first = rois.data(), *end = first; first != rois.data() + rois.size(); first = end) {
      while (end != rois.data() + rois.size() && end->image == first->image && end - first < most) ++end;
      for (int64_t channel = 0; channel < job.channels; channel += lanes) tasks.push_back({first, end, channel});
    }
    const bool fitted = InParallel<Scratch>(tasks.size(), execution.threads, [&](Scratch& scratch, int64_t task) {
      Vectorised(execution.instructions, [&](auto bytes) {
        Worker<T, bytes> worker(job, tasks[task], scratch);
        if constexpr (kBackward) {
          worker.Spread(static_cast<const T*>(from), static_cast<T*>(to));
        } else {
          worker.Pool(static_cast<const T*>(from), static_cast<T*>(to));
        }
      });
    });
    if (!fitted) return false;
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace

bool npu_ops_roi_align(const Pooling* job, const void* features, void* pooled, Execution execution) {
  const int64_t bytes = job->count * job->channels * job->pooled_height * job->pooled_width * (job->doubles ? 8 : 4);
  AskForHugePages(pooled, bytes);
  // Every task writes to every page, in the same order. Threads that fault one in together would each clear a page for it.
  InParallel(bytes / kHugePage, execution.threads, [&](int, int64_t page) { static_cast<char*>(pooled)[page * kHugePage] = 0; });
  return (job->doubles ? Run<double, false> : Run<float, false>)(*job, features, pooled, execution);
}

bool npu_ops_roi_align_backward(const Pooling* job, const void* pooled, void* features, Execution execution) {
  const int64_t bytes = job->batch * job->channels * job->height * job->width * (job->doubles ? 8 : 4);
  AskForHugePages(features, bytes);
  InParallel(CeilDiv(bytes, kHugePage), execution.threads, [&](int, int64_t task) {
    std::memset(static_cast<char*>(features) + task * kHugePage, 0, std::min(kHugePage, bytes - task * kHugePage));
  });
  return (job->doubles ? Run<double, true> : Run<float, true>)(*job, pooled, features, execution);
}

}  // namespace npu_ops
