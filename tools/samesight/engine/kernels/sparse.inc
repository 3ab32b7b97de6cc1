// A product that passes over the zeros of its rows, which after a ReLU are often most of them. It adds the other terms
// in the same order as the dense product, so the choice between the two changes no result.

// One row's sums fill the registers, and a block of their weights stays in the first-level cache.
constexpr int kSparseVectors = 8;
constexpr int64_t kSparseColumns = kSparseVectors * kLanes, kSparseBlock = 6 * 1024 / kSparseColumns;

// For each pattern of eight bits, the positions of its ones, a byte each.
struct Positions {
  uint64_t of[256] = {};
  constexpr Positions() {
    for (int mask = 0; mask < 256; ++mask) {
      for (int bit = 7; bit >= 0; --bit) of[mask] = mask >> bit & 1 ? of[mask] << 8 | bit : of[mask];
    }
  }
};
constexpr Positions kPositions;

// Appends the values that are not zero, and where they were. Returns how many, and may write eight more.
SAMESIGHT_INLINE int64_t Compress(const float* from, int64_t count, float* values, uint8_t* positions) {
  int64_t kept = 0, at = 0;
#if SAMESIGHT_LANES >= 8
  for (uint64_t before = 0; at + 8 <= count; at += 8, before += 0x0808080808080808) {
    const __m256 eight = _mm256_loadu_ps(from + at);
    const int mask = _mm256_movemask_ps(_mm256_cmp_ps(eight, _mm256_setzero_ps(), _CMP_NEQ_UQ));
    const __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(kPositions.of + mask)));
    _mm256_storeu_ps(values + kept, _mm256_permutevar8x32_ps(eight, order));
    const uint64_t where = kPositions.of[mask] + before;
    __builtin_memcpy(positions + kept, &where, sizeof where);
    kept += __builtin_popcount(mask);
  }
#endif
  for (; at < count; ++at) values[kept] = from[at], positions[kept] = at, kept += from[at] != 0;
  return kept;
}

// Rows without their zeros, in blocks of depth. It lies in scratch memory.
class SparseRows {
 public:
  SparseRows(int64_t most_rows, int64_t taps, int64_t depth)
      : taps_(taps), depth_(depth), per_tap_(CeilDiv(depth, kSparseBlock)), most_rows_(most_rows), room_(RoundUp(most_rows * kSparseBlock + 8, 8 * kLineFloats) + 4 * kLineFloats) {
    for (int64_t block = 0; block < per_tap_; ++block) cuts_.push_back(Part(block, per_tap_, depth, 8));
  }

  int64_t blocks() const { return taps_ * per_tap_; }
  int64_t floats() const { return blocks() * (room_ + room_ / 4 + most_rows_ + 1); }

  // Rows are added in order, from 0. `taps` has a pointer for each tap, `kRows` apart.
  SAMESIGHT_INLINE void Add(float* memory, int64_t row, const float* const* taps, int64_t shift) const {
    for (int64_t tap = 0, block = 0; tap < taps_; ++tap) {
      for (const Range& cut : cuts_) {
        const Block list = At(memory, block++);
        const int32_t start = row ? list.ends[row - 1] : 0;
        list.ends[row] = start + Compress(taps[tap * kRows] + shift + cut.first, cut.size(), list.values + start, list.positions + start);
      }
    }
  }

  // sums: [rows][kSparseColumns]. weights: the first of several full panels. The streams take a step for each block and row.
  void Multiply(float* memory, int64_t rows, const float* weights, const float* bias, float* sums, Streams& streams) const {
    const int64_t panel_floats = taps_ * depth_ * kWidestPanel;
    for (int64_t block = 0; block < blocks(); ++block) {
      const Block list = At(memory, block);
      const Range cut = cuts_[block % per_tap_];
      const float* const first = weights + (block / per_tap_ * depth_ + cut.first) * kWidestPanel;
      // After the last block come the first of the next panels.
      int64_t coming = cut.size() * kWidestPanel + (block + 1 == blocks() ? (kPanels - 1) * panel_floats : 0);
      const int64_t lines = CeilDiv(kSparseBlock * kWidestPanel, rows * kLineFloats);
      for (int64_t row = 0, at = 0; row < rows; ++row) {
        for (int64_t line = 0; line < lines; ++line, coming += kLineFloats) {
          for (int panel = 0; panel < kPanels; ++panel) PrefetchFar(first, panel * panel_floats + coming);
        }
        streams.Step();
        float* const own = sums + row * kSparseColumns;
        const float* const start = block ? own : bias;
        Floats line[kSparseVectors];
        SAMESIGHT_UNROLL
        for (int i = 0; i < kSparseVectors; ++i) line[i] = Load(start + i * kLanes);
        for (const int64_t end = list.ends[row]; at < end; ++at) {
          const Floats value = Splat(list.values[at]);
          const float* factors = first + list.positions[at] * kWidestPanel;
          SAMESIGHT_UNROLL
          for (int i = 0; i < kSparseVectors; ++i) line[i] += value * Load(factors + i / kMostVectors * panel_floats + i % kMostVectors * kLanes);
        }
        SAMESIGHT_UNROLL
        for (int i = 0; i < kSparseVectors; ++i) Store(line[i], own + i * kLanes);
      }
    }
  }

  static constexpr int kPanels = kSparseVectors / kMostVectors;

 private:
  struct Block {
    float* values;
    uint8_t* positions;
    int32_t* ends;  // Of each row's values.
  };

  SAMESIGHT_INLINE Block At(float* memory, int64_t block) const {
    float* const values = memory + block * (room_ + room_ / 4 + most_rows_ + 1);
    return {values, reinterpret_cast<uint8_t*>(values + room_), reinterpret_cast<int32_t*>(values + room_ + room_ / 4)};
  }

  const int64_t taps_, depth_, per_tap_, most_rows_, room_;
  std::vector<Range> cuts_;
};
