// A product that passes over the zeros of its rows, which after a ReLU are often most of them. It adds the other terms
// in the dense product's order, so the choice between the two changes no result. Only with AVX2 does one row of a
// strip have enough vectors to keep the multipliers busy.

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
  // A block of this many words' weights stays in the first-level cache.
  static constexpr int64_t kBlock = 96;
  // Up to this share of values other than zero it is the quicker.
  static constexpr float kMostDensity = 0.68f;

  // `memory` has half as many words again as the rows' whole blocks. Eight divides `words`.
  SparseRows(float* memory, int64_t rows, int64_t words) : memory_(memory), rows_(rows), words_(words), blocks_(CeilDiv(words, kBlock)) {}

  // Rows are added in order.
  DETECTORS_INLINE void Add(int64_t row, const float* window) const {
    for (int64_t block = 0; block < blocks_; ++block) {
      const List list = At(block);
      int32_t kept = row ? list.ends[row - 1] : 0;
      uint64_t places = 0x0706050403020100;
      for (const float *from = window + First(block), *end = window + First(block + 1); from < end; from += kLanes, places += 0x0808080808080808) {
        const Floats values = Read<Floats>(from);
        const int mask = _mm256_movemask_ps(Floats(values != 0));
        const __m128i order = _mm_cvtsi64_si128(kOrders.of[mask]);
        Write(_mm256_permutevar8x32_ps(values, _mm256_cvtepu8_epi32(order)), list.values + kept);
        Write(_mm_cvtsi128_si64(_mm_shuffle_epi8(_mm_cvtsi64_si128(places), order)), list.places + kept);
        kept += __builtin_popcount(mask);
      }
      list.ends[row] = kept;
    }
  }

  // sums: [rows][kStrip]. `next` are the weights that come after these. The streams take a step for each block and row.
  void Multiply(const float* weights, const float* next, float* sums, bool resume, Streams& streams) const {
    const int64_t ahead_bytes = RoundUp(CeilDiv(kBlock * kStrip * 4, rows_), kLine);
    for (int64_t block = 0; block < blocks_; ++block, resume = true) {
      const List list = At(block);
      const float* const own = weights + First(block) * kStrip;
      const char* const coming = reinterpret_cast<const char*>(block + 1 < blocks_ ? weights + First(block + 1) * kStrip : next);
      for (int64_t row = 0, at = 0; row < rows_; ++row) {
        Prefetch(coming + row * ahead_bytes, ahead_bytes);
        streams.Step();
        Floats line[kStrip / kLanes];
#pragma GCC unroll 8
        for (int i = 0; i < kStrip / kLanes; ++i) line[i] = resume ? Read<Floats>(sums + row * kStrip + i * kLanes) : Floats{};
        for (const int64_t end = list.ends[row]; at < end; ++at) {
          const Floats value = _mm256_set1_ps(list.values[at]);
          const float* const factors = own + list.places[at] * kStrip;
#pragma GCC unroll 8
          for (int i = 0; i < kStrip / kLanes; ++i) line[i] += value * Read<Floats>(factors + i * kLanes);
        }
#pragma GCC unroll 8
        for (int i = 0; i < kStrip / kLanes; ++i) Write(line[i], sums + row * kStrip + i * kLanes);
      }
    }
  }

 private:
  struct List {
    float* values;
    uint8_t* places;
    int32_t* ends;  // Of each row's values.
  };

  static constexpr int64_t Values(int64_t rows) { return rows * kBlock + kLanes; }
  static constexpr int64_t Room(int64_t rows) { return Values(rows) + Values(rows) / 4 + rows; }

  int64_t First(int64_t block) const { return words_ / kLanes * block / blocks_ * kLanes; }

  DETECTORS_INLINE List At(int64_t block) const {
    float* const values = memory_ + block * Room(rows_);
    return {values, reinterpret_cast<uint8_t*>(values + Values(rows_)), reinterpret_cast<int32_t*>(values + Values(rows_) + Values(rows_) / 4)};
  }

  float* const memory_;
  const int64_t rows_, words_, blocks_;
};
#endif
