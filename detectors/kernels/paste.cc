#include <cmath>

#include "detectors/kernels/work.h"

namespace detectors {
namespace {

// Where an image's pixel falls among a mask's cells, which have a border of zeros: after `cell`, by `part`.
struct Sample {
  int32_t cell;
  float part;
};

Sample Locate(int64_t pixel, float low, float high, int64_t size) {
  const float at = (pixel + 0.5f - low) / (high - low) * size + 0.5f;
  if (!(at > 0 && at < size + 1)) return {0, 0};
  return {static_cast<int32_t>(at), at - static_cast<int32_t>(at)};
}

// A pixel from 0 to `length`. NaN gives 0.
int64_t Within(float pixel, int64_t length) {
  return pixel > 0 ? static_cast<int64_t>(std::min<double>(pixel, length)) : 0;
}

class Runs {
 public:
  Runs(int64_t* lengths, int64_t capacity) : lengths_(lengths), capacity_(capacity) {}

  // From this place on, counted down the columns, pixels are inside or not.
  void Set(int64_t place, bool inside) {
    if (inside != (count_ % 2 == 1)) End(place);
  }

  int64_t End(int64_t place) {
    if (count_ < capacity_) lengths_[count_] = place - start_;
    start_ = place;
    return ++count_;
  }

 private:
  int64_t *lengths_, capacity_, count_ = 0, start_ = 0;
};

}  // namespace

int64_t detectors_paste_runs(const float* mask, int64_t size, const float* box, int64_t height, int64_t width, int64_t* lengths, int64_t capacity) {
  const int64_t left = Within(box[0] - 1, width), right = Within(box[2] + 2, width);
  const int64_t top = Within(box[1] - 1, height), bottom = std::max(top, Within(box[3] + 2, height));
  auto* rows = static_cast<Sample*>(Scratch((bottom - top) * sizeof(Sample) + (size + 2) * sizeof(float)));
  if (!rows) return -1;
  for (int64_t y = top; y < bottom; ++y) rows[y - top] = Locate(y, box[1], box[3], size);
  float* column = reinterpret_cast<float*>(rows + (bottom - top));
  column[0] = column[size + 1] = 0;
  Runs runs(lengths, capacity);
  // A run that reaches the bottom of one column may go on at the top of the next.
  for (int64_t x = left; x < right && top < bottom; ++x) {
    const auto [cell, part] = Locate(x, box[0], box[2], size);
    for (int64_t y = 0; y < size; ++y) {
      const float before = cell > 0 ? mask[y * size + cell - 1] : 0, after = cell < size ? mask[y * size + cell] : 0;
      column[y + 1] = before * (1 - part) + after * part;
    }
    if (top > 0) runs.Set(x * height, false);
    for (int64_t y = top; y < bottom; ++y) {
      const Sample row = rows[y - top];
      runs.Set(x * height + y, column[row.cell] * (1 - row.part) + column[row.cell + 1] * row.part >= 0.5f);
    }
    if (bottom < height) runs.Set(x * height + bottom, false);
  }
  if (right < width) runs.Set(right * height, false);
  return runs.End(height * width);
}

}  // namespace detectors
