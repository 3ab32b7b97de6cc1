#include "edgetpu/cpp/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

// Truncation shows the last bit, so the result would otherwise depend on whether the processor has FMA.
#pragma GCC optimize("fp-contract=off")

namespace coral {
namespace {

struct Neighbours {
  size_t first, second;
  float weight;  // The second one's.
};

std::vector<Neighbours> NeighboursAlong(int old_length, int new_length, size_t step) {
  const float scale = float(old_length) / new_length;
  std::vector<Neighbours> all;
  for (int index = 0; index < new_length; ++index) {
    const float at = index * scale;
    const int first = std::min<int>(at, old_length - 1), second = std::min<int>(std::ceil(at), old_length - 1);
    all.push_back({first * step, second * step, at - first});
  }
  return all;
}

}  // namespace

void ResizeBilinear(const uint8_t* pixels, const ImageDims& from, uint8_t* resized, const ImageDims& to) {
  const std::vector<Neighbours> columns = NeighboursAlong(from[1], to[1], from[2]);
  const int channels = to[2];
  for (const Neighbours& y : NeighboursAlong(from[0], to[0], size_t(from[1]) * from[2])) {
    const uint8_t *upper = pixels + y.first, *lower = pixels + y.second;
    for (const Neighbours x : columns) {
      const float upper_left = (1 - y.weight) * (1 - x.weight), upper_right = (1 - y.weight) * x.weight;
      const float lower_left = y.weight * (1 - x.weight), lower_right = y.weight * x.weight;
      for (int channel = 0; channel < channels; ++channel) {
        *resized++ = int(upper[x.first + channel] * upper_left + upper[x.second + channel] * upper_right +
                         lower[x.first + channel] * lower_left + lower[x.second + channel] * lower_right);
      }
    }
  }
}

}  // namespace coral
