#include <cmath>

#include "detectors/kernels/work.h"

namespace detectors {
namespace {

// The boxes kept so far, a column for each coordinate, so that the compiler vectorises the comparison.
struct Survivors {
  float *x0, *y0, *x1, *y1, *area;
  int64_t count;

  bool Suppress(const float* box, float own_area, float threshold) const {
    const float left = box[0], top = box[1], right = box[2], bottom = box[3];
    int found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t i = 0; i < count; ++i) {
      const float width = Least(x1[i], right) - Most(x0[i], left), height = Least(y1[i], bottom) - Most(y0[i], top);
      const float shared = Most(width, 0) * Most(height, 0);
      found |= shared / (area[i] + own_area - shared) > threshold;
    }
    return found;
  }

  void Add(const float* box, float own_area) {
    x0[count] = box[0];
    y0[count] = box[1];
    x1[count] = box[2];
    y1[count] = box[3];
    area[count++] = own_area;
  }

  static float Least(float one, float other) { return one < other ? one : other; }
  static float Most(float one, float other) { return one > other ? one : other; }
};

bool SuppressGroup(const float* boxes, const float* scores, int64_t count, float threshold, int64_t limit, float* kept) {
  auto* order = static_cast<int64_t*>(Scratch(count * (sizeof(int64_t) + 5 * sizeof(float))));
  if (!order) return false;
  int64_t* end = order;
  for (int64_t row = 0; row < count; ++row) {
    kept[row] = -INFINITY;
    if (scores[row] > -INFINITY) *end++ = row;
  }
  std::sort(order, end, [scores](int64_t one, int64_t other) {
    return scores[one] > scores[other] || (scores[one] == scores[other] && one < other);
  });
  float* columns = reinterpret_cast<float*>(order + count);
  Survivors survivors = {columns, columns + count, columns + 2 * count, columns + 3 * count, columns + 4 * count, 0};
  for (const int64_t* row = order; row < end && survivors.count < limit; ++row) {
    const float* box = boxes + 4 * *row;
    const float area = (box[2] - box[0]) * (box[3] - box[1]);
    if (survivors.Suppress(box, area, threshold)) continue;
    survivors.Add(box, area);
    kept[*row] = scores[*row];
  }
  return true;
}

}  // namespace

bool detectors_nms(const float* boxes, const float* scores, int64_t groups, int64_t count, double threshold, int64_t limit, float* kept, int64_t threads) {
  if (count == 0) return true;
  bool done = true;
#pragma omp parallel for schedule(dynamic) num_threads(threads) reduction(&& : done)
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t first = group * count;
    done = SuppressGroup(boxes + 4 * first, scores + first, count, static_cast<float>(threshold), limit, kept + first) && done;
  }
  return done;
}

}  // namespace detectors
