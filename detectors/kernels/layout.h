// What the packing of weights and the convolutions agree on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "detectors/kernels/kernels.h"

namespace detectors {

// Weights are stored as [strip][plane][word][kStrip]. A strip is that many outputs, and a word is 32 bits of
// successive inputs' weights. Winograd's method has a plane for each place in a patch, and the others have one.
constexpr int64_t kStrip = 64;

// Winograd's F(4x4, 3x3), at the points 0, +-kNear, +-kFar and infinity. These amplify rounding several times
// less than the usual 1 and 2.
constexpr int kTile = 4, kPatch = 6, kPlanes = kPatch * kPatch;
constexpr float kNear = 0.625f, kFar = 1.5f;

constexpr int64_t CeilDiv(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t RoundUp(int64_t value, int64_t step) { return CeilDiv(value, step) * step; }

constexpr int64_t PerWord(Method method) {
  return method == Method::kBytes ? 4 : method == Method::kBfloat16 ? 2 : 1;
}

constexpr bool IsWinograd(const Filter& filter) { return filter.method == Method::kWinograd || filter.method == Method::kGrouped; }

constexpr int64_t Planes(const Filter& filter) { return IsWinograd(filter) ? kPlanes : 1; }

// How many products make one sum.
constexpr int64_t Depth(const Filter& filter) {
  return IsWinograd(filter) ? filter.channels : filter.size * filter.size * filter.channels;
}

// Even, since the inner loop takes two at a time.
constexpr int64_t Words(const Filter& filter) {
  return RoundUp(CeilDiv(Depth(filter), PerWord(filter.method)), 2);
}

constexpr int64_t OutputSide(const Filter& filter, int64_t side) {
  return (side + 2 * filter.padding - filter.size) / filter.stride + 1;
}

constexpr int64_t BytesOf(Type type) { return type == Type::kFloat32 ? 4 : 2; }

}  // namespace detectors
