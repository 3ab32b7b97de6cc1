// Between planes, one for each channel, and pixels that each hold a vector of channels.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace npu_ops {

template <typename T, int kBytes>
struct Planes {
  static constexpr int64_t kLanes = kBytes / sizeof(T);
  typedef T Vector __attribute__((vector_size(kBytes), may_alias));

  // Channel c of pixel p is at from[c * channel_step + p * pixel_step]. Lanes beyond `channels` get zeros.
  static void ToPixels(const T* from, int64_t channel_step, int64_t pixel_step, int64_t channels, int64_t count, Vector* to) {
    if (channels == kLanes && channel_step == 1) {
      for (int64_t pixel = 0; pixel < count; ++pixel) std::memcpy(to + pixel, from + pixel * pixel_step, kBytes);
    } else if (channels == kLanes && pixel_step == 1 && count >= kLanes) {
      for (int64_t next = 0; next < count; next += kLanes) {
        const int64_t pixel = std::min(next, count - kLanes);
        Transpose(from + pixel, channel_step, reinterpret_cast<T*>(to + pixel), kLanes);
      }
    } else {
      for (int64_t pixel = 0; pixel < count; ++pixel) {
        to[pixel] = Vector{};
        for (int64_t lane = 0; lane < channels; ++lane) to[pixel][lane] = from[lane * channel_step + pixel * pixel_step];
      }
    }
  }

  static void FromPixels(const Vector* from, int64_t channels, int64_t count, T* to, int64_t channel_step) {
    if (channels == kLanes && count >= kLanes) {
      for (int64_t next = 0; next < count; next += kLanes) {
        const int64_t pixel = std::min(next, count - kLanes);
        Transpose(reinterpret_cast<const T*>(from + pixel), kLanes, to + pixel, channel_step);
      }
    } else {
      for (int64_t lane = 0; lane < channels; ++lane) {
        for (int64_t pixel = 0; pixel < count; ++pixel) to[lane * channel_step + pixel] = from[pixel][lane];
      }
    }
  }

 private:
  // Interleaves the lower or the upper halves of two vectors.
  template <int kHalf, size_t... kLane>
  static void Zip(const Vector& a, const Vector& b, Vector& zipped, std::index_sequence<kLane...>) {
#if defined(__clang__)
    zipped = __builtin_shufflevector(a, b, (kLane % 2 * kLanes + kLane / 2 + kHalf * kLanes / 2)...);
#else
    using Index = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    typedef Index Indices __attribute__((vector_size(kBytes)));
    zipped = __builtin_shuffle(a, b, Indices{Index(kLane % 2 * kLanes + kLane / 2 + kHalf * kLanes / 2)...});
#endif
  }

  static void Transpose(const T* from, int64_t from_step, T* to, int64_t to_step) {
    Vector rows[kLanes], zipped[kLanes];
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) rows[row] = *reinterpret_cast<const Loose*>(from + row * from_step);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
#pragma GCC unroll 8
      for (int row = 0; row < kLanes / 2; ++row) {
        Zip<0>(rows[row], rows[row + kLanes / 2], zipped[2 * row], std::make_index_sequence<kLanes>());
        Zip<1>(rows[row], rows[row + kLanes / 2], zipped[2 * row + 1], std::make_index_sequence<kLanes>());
      }
#pragma GCC unroll 16
      for (int row = 0; row < kLanes; ++row) rows[row] = zipped[row];
    }
#pragma GCC unroll 16
    for (int row = 0; row < kLanes; ++row) *reinterpret_cast<Loose*>(to + row * to_step) = rows[row];
  }

  typedef T Loose __attribute__((vector_size(kBytes), aligned(sizeof(T)), may_alias));
};

}  // namespace npu_ops
