// The highest pixel of a heatmap that is stretched bicubically over its box, without making most of those pixels.
#include <cmath>

#include "detectors/kernels/work.h"

namespace detectors {
namespace {

// The four pixels of the map that make one of the box along one axis, as torch's `interpolate` weighs them.
struct Taps {
  int32_t places[4];
  float weights[4];

  static Taps At(int64_t pixel, int64_t length, int64_t size) {
    constexpr float kA = -0.75f;
    const float at = float(size) / length * (pixel + 0.5f) - 0.5f, before = std::floor(at);
    Taps taps;
    for (int i = 0; i < 4; ++i) {
      const float d = std::abs(at - before + (1 - i));
      taps.places[i] = std::clamp<int64_t>(int64_t(before) - 1 + i, 0, size - 1);
      taps.weights[i] = i == 1 || i == 2 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA;
    }
    return taps;
  }

  float Of(const float* values, int64_t step) const {
    float sum = 0;
    for (int i = 0; i < 4; ++i) sum += weights[i] * values[places[i] * step];
    return sum;
  }
};

// The negative weights come to 0.1875 at most, so a result exceeds its inputs by no more than this part of their range.
constexpr float kOvershoot = 0.19f;

// line: room for a row of the map. peak: x, y and the value.
void FindPeak(const float* map, int64_t size, const Taps* rows, int64_t height, const Taps* columns, int64_t width, float* line, float* peak) {
  peak[0] = peak[1] = 0, peak[2] = -INFINITY;
  const auto search = [&](int64_t y) {
    const Taps row = rows[y];
    float low = INFINITY, high = -INFINITY;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int64_t x = 0; x < size; ++x) {
      const float value = line[x] = row.Of(map + x, size);
      low = value < low ? value : low, high = value > high ? value : high;
    }
    if (high + kOvershoot * (high - low) + 1e-6f * std::abs(high) < peak[2]) return;
    for (int64_t x = 0; x < width; ++x) {
      const float value = columns[x].Of(line, 1);
      if (value > peak[2] || (value == peak[2] && y < peak[1])) peak[0] = x, peak[1] = y, peak[2] = value;
    }
  };
  // The row over the map's own highest pixel rules out most others.
  search((2 * ((std::max_element(map, map + size * size) - map) / size) + 1) * height / (2 * size));
  for (int64_t y = 0; y < height; ++y) search(y);
}

}  // namespace

bool detectors_find_peaks(const float* maps, const int64_t* sides, int64_t boxes, int64_t count, int64_t size, float* peaks, int64_t threads) {
  bool done = true;
#pragma omp parallel for schedule(dynamic) num_threads(threads) reduction(&& : done)
  for (int64_t box = 0; box < boxes; ++box) {
    const int64_t width = sides[2 * box], height = sides[2 * box + 1];
    auto* const rows = static_cast<Taps*>(Scratch((height + width) * sizeof(Taps) + size * sizeof(float)));
    done = done && rows;
    if (!rows) continue;
    Taps* const columns = rows + height;
    for (int64_t y = 0; y < height; ++y) rows[y] = Taps::At(y, height, size);
    for (int64_t x = 0; x < width; ++x) columns[x] = Taps::At(x, width, size);
    for (int64_t map = box * count; map < (box + 1) * count; ++map) {
      FindPeak(maps + map * size * size, size, rows, height, columns, width, reinterpret_cast<float*>(columns + width), peaks + 3 * map);
    }
  }
  return done;
}

}  // namespace detectors
