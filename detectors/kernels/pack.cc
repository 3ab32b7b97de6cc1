#include <cstring>

#include "detectors/kernels/layout.h"

namespace detectors {
namespace {

// For each point, its powers over the product of its distances from the other points.
struct KernelTransform {
  double rows[kPatch][3] = {};

  KernelTransform() {
    const double points[] = {0, kNear, -kNear, kFar, -kFar};
    for (int row = 0; row < kPatch - 1; ++row) {
      double power = 1;
      for (double other : points) power /= other == points[row] ? 1 : points[row] - other;
      for (double& entry : rows[row]) {
        entry = power;
        power *= points[row];
      }
    }
    rows[kPatch - 1][2] = 1;
  }
};

void PackWinograd(const Filter& filter, const float* weights, int64_t outputs, float* strip) {
  static const KernelTransform transform;
  const auto& g = transform.rows;
  const int64_t channels = filter.channels, plane = Words(filter) * kStrip;
  for (int64_t channel = 0; channel < channels; ++channel) {
    double taps[3][3][kStrip] = {};
    for (int64_t output = 0; output < outputs; ++output) {
      for (int tap = 0; tap < 9; ++tap) taps[tap / 3][tap % 3][output] = weights[(output * 9 + tap) * channels + channel];
    }
    for (int y = 0; y < kPatch; ++y) {
      double line[3][kStrip];
      for (int x = 0; x < 3; ++x) {
        for (int i = 0; i < kStrip; ++i) line[x][i] = g[y][0] * taps[0][x][i] + g[y][1] * taps[1][x][i] + g[y][2] * taps[2][x][i];
      }
      for (int x = 0; x < kPatch; ++x) {
        float* to = strip + (y * kPatch + x) * plane + channel * kStrip;
        for (int i = 0; i < kStrip; ++i) to[i] = static_cast<float>(g[x][0] * line[0][i] + g[x][1] * line[1][i] + g[x][2] * line[2][i]);
      }
    }
  }
}

uint16_t ToBfloat16(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return value != value ? 0x7fc0 : static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

template <typename Element, typename Convert>
void PackDirect(int64_t depth, const float* weights, int64_t outputs, void* strip, Convert convert) {
  constexpr int64_t kPerWord = 4 / sizeof(Element);
  for (int64_t index = 0; index < depth; ++index) {
    Element* to = static_cast<Element*>(strip) + index / kPerWord * kStrip * kPerWord + index % kPerWord;
    for (int64_t output = 0; output < outputs; ++output) to[output * kPerWord] = convert(weights[output * depth + index]);
  }
}

int64_t StripBytes(const Filter& filter) { return Planes(filter) * Words(filter) * kStrip * 4; }

}  // namespace

int64_t detectors_packed_bytes(const Filter* filter) {
  return CeilDiv(filter->outputs, kStrip) * StripBytes(*filter);
}

void detectors_pack(const Filter* filter, const float* weights, void* packed, int64_t threads) {
  const int64_t depth = filter->size * filter->size * filter->channels;
#pragma omp parallel for num_threads(threads)
  for (int64_t first = 0; first < filter->outputs; first += kStrip) {
    void* strip = static_cast<char*>(packed) + first / kStrip * StripBytes(*filter);
    const float* from = weights + first * depth;
    const int64_t outputs = std::min(kStrip, filter->outputs - first);
    std::memset(strip, 0, StripBytes(*filter));
    switch (filter->method) {
      case Method::kWinograd:
      case Method::kGrouped:
        PackWinograd(*filter, from, outputs, static_cast<float*>(strip));
        break;
      case Method::kFloat:
        PackDirect<float>(depth, from, outputs, strip, [](float value) { return value; });
        break;
      case Method::kBfloat16:
        PackDirect<uint16_t>(depth, from, outputs, strip, [](float value) { return ToBfloat16(value); });
        break;
      case Method::kBytes:
        PackDirect<int8_t>(depth, from, outputs, strip,
                           [](float value) { return static_cast<int8_t>(std::min(127.f, std::max(-127.f, value))); });
        break;
    }
  }
}

}  // namespace detectors
