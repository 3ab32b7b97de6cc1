// A product that passes over the zeros of its rows, which after a ReLU are often most of them. It adds the other terms
// in the dense product's order, so the choice between the two changes no result. It is written for AVX2 alone.

#if DETECTORS_LANES == 8
// For each pattern of eight bits, the places of its ones, a byte each.
struct Orders {
  uint64_t of[256] = {};
  constexpr Orders() {
    for (int mask = 1; mask < 256; ++mask) of[mask] = of[mask & (mask - 1)] << 8 | __builtin_ctz(mask);
  }
};
constexpr Orders kOrders;

class SparseRows {
 public:
  // The rows of a bundle share each load of a weight, and pass over the zeros that they have in common. For two
  // neighbouring pixels that is most of them. Three lose more zeros than they save loads, on trained weights.
  static constexpr int kBundle = 2;
  // A block of this many words' weights stays in the first-level cache.
  static constexpr int64_t kBlock = 96;
  // Up to this share of words that some row of a bundle needs, it is the quicker.
  static constexpr float kMostDensity = 0.95f;

  // `memory` has half as many words again as the bundles' whole blocks. Eight divides `words`.
  SparseRows(float* memory, int64_t bundles, int64_t words)
      : memory_(memory), bundles_(bundles), words_(words), blocks_(CeilDiv(words, kBlock)), apart_(bundles * kBlock + kLanes) {}

  // Bundles are added in order. windows: their rows, `step` apart.
  DETECTORS_INLINE void Add(int64_t bundle, const float* windows, int64_t step) const {
    for (int64_t block = 0; block < blocks_; ++block) {
      const List list = At(block);
      int32_t kept = bundle ? list.ends[bundle - 1] : 0;
      uint64_t before = 0;
      for (const float *from = windows + First(block), *end = windows + First(block + 1); from < end; from += kLanes, before += 0x0808080808080808) {
        Floats values[kBundle];
        Bits any{};
        for (int row = 0; row < kBundle; ++row) any |= Bits(values[row] = Read<Floats>(from + row * step));
        const int mask = _mm256_movemask_ps(Floats(Floats(any) != 0));
        const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kOrders.of[mask]));
        for (int row = 0; row < kBundle; ++row) Write(_mm256_permutevar8x32_ps(values[row], order), list.values + row * apart_ + kept);
        Write(kOrders.of[mask] + before, list.places + kept);
        kept += __builtin_popcount(mask);
      }
      list.ends[bundle] = kept;
    }
  }

  // sums: [rows][kStrip]. `next` are the weights that come after these. The streams take a step for each block and bundle.
  void Multiply(const float* weights, const float* next, float* sums, bool resume, Streams& streams) const {
    const int64_t ahead_bytes = RoundUp(CeilDiv(kBlock * kStrip * 4, bundles_), kLine);
    for (int64_t block = 0; block < blocks_; ++block, resume = true) {
      const List list = At(block);
      const float* const own = weights + First(block) * kStrip;
      const char* const coming = reinterpret_cast<const char*>(block + 1 < blocks_ ? weights + First(block + 1) * kStrip : next);
      for (int64_t bundle = 0, first = 0; bundle < bundles_; first = list.ends[bundle++]) {
        Prefetch(coming + bundle * ahead_bytes, ahead_bytes);
        streams.Step();
        for (int64_t column = 0; column < kStrip; column += kWidth * kLanes) {
          MultiplyBundle(list, first, list.ends[bundle], own + column, sums + bundle * kBundle * kStrip + column, resume);
        }
      }
    }
  }

 private:
  // In vectors. A bundle then has the eight sums that hide a multiplication's delay.
  static constexpr int kWidth = 4;

  struct List {
    float* values;  // Of each row of the bundles, `apart_`.
    uint8_t* places;
    int32_t* ends;  // Of each bundle's values.
  };

  DETECTORS_INLINE void MultiplyBundle(const List& list, int64_t first, int64_t end, const float* weights, float* stored, bool resume) const {
    Floats sums[kBundle][kWidth];
#pragma GCC unroll 8
    for (int i = 0; i < kBundle * kWidth; ++i) sums[i / kWidth][i % kWidth] = resume ? Read<Floats>(stored + i / kWidth * kStrip + i % kWidth * kLanes) : Floats{};
    for (int64_t at = first; at < end; ++at) {
      const float* const factors = weights + list.places[at] * kStrip;
      Floats values[kBundle];
#pragma GCC unroll 2
      for (int row = 0; row < kBundle; ++row) values[row] = _mm256_set1_ps(list.values[row * apart_ + at]);
#pragma GCC unroll 4
      for (int i = 0; i < kWidth; ++i) {
        Floats factor = Read<Floats>(factors + i * kLanes);
        // Or the compiler loads it again for each row.
        asm("" : "+x"(factor));
#pragma GCC unroll 2
        for (int row = 0; row < kBundle; ++row) sums[row][i] += values[row] * factor;
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kBundle * kWidth; ++i) Write(sums[i / kWidth][i % kWidth], stored + i / kWidth * kStrip + i % kWidth * kLanes);
  }

  int64_t First(int64_t block) const { return words_ / kLanes * block / blocks_ * kLanes; }

  DETECTORS_INLINE List At(int64_t block) const {
    float* const values = memory_ + block * (kBundle * apart_ + apart_ / 4 + bundles_);
    return {values, reinterpret_cast<uint8_t*>(values + kBundle * apart_), reinterpret_cast<int32_t*>(values + kBundle * apart_ + apart_ / 4)};
  }

  float* const memory_;
  const int64_t bundles_, words_, blocks_, apart_;
};
#endif
