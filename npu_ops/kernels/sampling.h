// Where a rotated box samples a feature map. It is the same for every channel, so it is worked out once.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "npu_ops/kernels/kernels.h"

namespace npu_ops {

// A rectangle of pixels; its ends are exclusive.
struct Window {
  int64_t top = INT64_MAX, left = INT64_MAX, bottom = 0, right = 0;

  bool IsEmpty() const { return bottom == 0; }

  void Include(const Window& other) {
    top = std::min(top, other.top), left = std::min(left, other.left);
    bottom = std::max(bottom, other.bottom), right = std::max(right, other.right);
  }
};

template <typename T>
struct Sample {
  int32_t y, x;
  T weights[4];  // Of that pixel, the next, and the two below them. One beyond the map has none.
};

// The samples along one side of a box, counted through all its bins.
struct Axis {
  int64_t per_bin = 0;
  // Only these can fall on the map, so an enormous box costs no more than one of the map's size.
  int64_t first = 0, end = 0;
  double start = 0, step = 0;

  Axis() = default;

  // The map lies within `reach` of `middle`, along this side and from the box's centre.
  template <typename T>
  Axis(T side, int64_t bins, int64_t sampling_ratio, double middle, double reach) {
    // With more in a bin, the map's part of the mean is far below rounding.
    constexpr double kMostPerBin = 0x1p40;
    const double wanted = sampling_ratio > 0 ? sampling_ratio : std::ceil(side / T(bins));
    if (!(wanted >= 1 && wanted <= kMostPerBin)) return;
    per_bin = wanted, end = per_bin * bins;
    step = double(side) / end, start = (step - side) / 2;
    if (sampling_ratio > 0 || per_bin == 1) return;
    const auto index = [&](double at) { return int64_t(std::fmin(std::fmax((at - start) / step, 0), end)); };
    first = index(middle - reach - 2), end = index(middle + reach + 2);
  }

  int64_t First(int64_t bin) const { return std::max(first, bin * per_bin); }
  int64_t End(int64_t bin) const { return std::min(end, (bin + 1) * per_bin); }
};

template <typename T>
struct Roi {
  int64_t index, image = -1;
  double x = 0, y = 0, cos = 0, sin = 0;
  Axis across, down;
  std::vector<Sample<T>> samples;
  std::vector<int64_t> bin_ends;
  Window window;

  // Where it is no box, or in no image, `image` is -1.
  Roi(const Pooling& job, int64_t index) : index(index) {
    const T* row = static_cast<const T*>(job.rois) + 6 * index;
    if (!std::all_of(row, row + 6, [](T value) { return std::isfinite(value); })) return;
    if (!(row[0] >= 0 && row[0] < double(job.batch)) || !job.height || !job.width) return;
    // In the features' type, so that the number of samples is the one that other libraries take.
    const T scale = job.spatial_scale, least = job.aligned ? -INFINITY : 1;
    const T width = std::max(row[3] * scale, least), height = std::max(row[4] * scale, least);
    image = row[0];
    x = row[1] * job.spatial_scale - 0.5 * job.aligned, y = row[2] * job.spatial_scale - 0.5 * job.aligned;
    cos = std::cos(double(row[5])), sin = std::sin(double(job.clockwise ? -row[5] : row[5]));
    const double dx = (job.width - 1) / 2.0 - x, dy = (job.height - 1) / 2.0 - y;
    const double half_x = (job.width + 1) / 2.0, half_y = (job.height + 1) / 2.0;
    const double along = std::fabs(cos), aside = std::fabs(sin);
    across = Axis(width, job.pooled_width, job.sampling_ratio, dx * cos - dy * sin, half_x * along + half_y * aside);
    down = Axis(height, job.pooled_height, job.sampling_ratio, dx * sin + dy * cos, half_x * aside + half_y * along);
  }

  int64_t MostSamples() const { return (across.end - across.first) * (down.end - down.first); }

  void TakeSamples(const Pooling& job) {
    samples.reserve(std::min<int64_t>(MostSamples(), 1 << 16));
    bin_ends.reserve(job.pooled_height * job.pooled_width);
    const double share = 1 / std::max(double(across.per_bin) * down.per_bin, 1.0);
    for (int64_t row = 0; row < job.pooled_height; ++row) {
      for (int64_t column = 0; column < job.pooled_width; ++column) {
        for (int64_t j = down.First(row); j < down.End(row); ++j) {
          for (int64_t i = across.First(column); i < across.End(column); ++i) {
            const double u = across.start + i * across.step, v = down.start + j * down.step;
            Take(job, x + u * cos + v * sin, y - u * sin + v * cos, share);
          }
        }
        bin_ends.push_back(samples.size());
      }
    }
  }

 private:
  void Take(const Pooling& job, double at_x, double at_y, double share) {
    if (!(at_x >= -1 && at_x <= job.width && at_y >= -1 && at_y <= job.height)) return;
    at_x = std::clamp<double>(at_x, 0, job.width - 1), at_y = std::clamp<double>(at_y, 0, job.height - 1);
    const int32_t left = at_x, top = at_y;
    const double right = at_x - left, lower = (at_y - top) * share, upper = share - lower;
    samples.push_back({top, left, {T(upper * (1 - right)), T(upper * right), T(lower * (1 - right)), T(lower * right)}});
    window.Include({top, left, int64_t(top) + 2, int64_t(left) + 2});
  }
};

}  // namespace npu_ops
