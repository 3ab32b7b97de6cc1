// A product that passes over the zeros of its rows, which after a ReLU are often most of them. It adds the other terms
// in the same order as the dense product, so the choice between the two changes no result.
//
// Rows go in pairs, which share each load of a weight. Neighbouring pixels have most of their zeros in common.

// It takes whole panels: the wider count of vectors where it can, since eight sums only just hide a multiplication's delay.
constexpr int kNarrowVectors = 4, kWideVectors = SAMESIGHT_REGISTERS == 32 ? 8 : 6;
constexpr int64_t kNarrowColumns = kNarrowVectors * kLanes, kWideColumns = kWideVectors * kLanes;
// The weights of this much depth stay in the first-level cache, and a position in it is a byte.
constexpr int64_t kSparseBlock = std::min<int64_t>(6 * 1024 / kWideColumns, 256);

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

template <class Factors>
SAMESIGHT_INLINE bool EitherCounts(const float* first, const float* second) {
  if constexpr (Factors::kArePairs) return BitsAt(first) | BitsAt(second);
  else return (*first != 0) | (*second != 0);
}

// Appends the values of two rows wherever either is not zero, and where they were. The second row's go `apart` after
// the first's. Returns how many, and may write eight more.
template <class Factors>
SAMESIGHT_INLINE int64_t Compress(const float* first, const float* second, int64_t count, float* values, int64_t apart, uint8_t* positions) {
  int64_t kept = 0, at = 0;
#if SAMESIGHT_LANES >= 8
  for (uint64_t before = 0; at + 8 <= count; at += 8, before += 0x0808080808080808) {
    const __m256 upper = _mm256_loadu_ps(first + at), lower = _mm256_loadu_ps(second + at);
    const __m256 either = _mm256_or_ps(upper, lower);
    const int mask = _mm256_movemask_ps(Factors::kArePairs ? __m256(__v8si(either) != 0) : _mm256_cmp_ps(either, _mm256_setzero_ps(), _CMP_NEQ_UQ));
    const __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(kPositions.of + mask)));
    _mm256_storeu_ps(values + kept, _mm256_permutevar8x32_ps(upper, order));
    _mm256_storeu_ps(values + apart + kept, _mm256_permutevar8x32_ps(lower, order));
    const uint64_t where = kPositions.of[mask] + before;
    __builtin_memcpy(positions + kept, &where, sizeof where);
    kept += __builtin_popcount(mask);
  }
#endif
  for (; at < count; ++at) values[kept] = first[at], values[apart + kept] = second[at], positions[kept] = at, kept += EitherCounts<Factors>(first + at, second + at);
  return kept;
}

// A row's pointer for each tap, `kRows` apart, and what is added to them.
struct Taps {
  const float* const* starts;
  int64_t shift;

  const float* operator[](int64_t tap) const { return starts[tap * kRows] + shift; }
};

struct SparseProduct {
  int64_t pairs;
  const float *weights, *bias;  // Of all the columns, in full panels.
  int64_t column, columns;      // The first that is computed, and how many.
  float* sums;                  // [2 * pairs][columns]
  // With these, one for each row, the sums gain their residual and go there within the bounds.
  const Destination* destinations;
  const float* bounds;
  Streams* streams;  // It takes a step for each block and pair.
};

// Pairs of rows without their zeros, in blocks of depth. It lies in scratch memory.
template <class Factors>
class SparseRows {
 public:
  SparseRows(int64_t most_rows, int64_t taps, int64_t depth)
      : taps_(taps), depth_(depth), per_tap_(CeilDiv(depth, kSparseBlock)), most_pairs_(CeilDiv(most_rows, 2)), room_(RoundUp(most_pairs_ * kSparseBlock + 8, 8 * kLineFloats) + 4 * kLineFloats) {
    for (int64_t block = 0; block < per_tap_; ++block) cuts_.push_back(Part(block, per_tap_, depth, 8));
  }

  int64_t blocks() const { return taps_ * per_tap_; }
  int64_t floats() const { return blocks() * BlockFloats(); }

  // Pairs are added in order, from 0. The next pair's rows are asked for meanwhile.
  SAMESIGHT_INLINE void Add(float* memory, int64_t pair, const Taps* rows, const Taps* next) const {
    for (int64_t tap = 0, block = 0; tap < taps_; ++tap) {
      for (const Range& cut : cuts_) {
        const Block list = At(memory, block++);
        const int32_t start = pair ? list.ends[pair - 1] : 0;
        for (int64_t at = cut.first; at < cut.end; at += kLineFloats) Prefetch(next[0][tap], at), Prefetch(next[1][tap], at);
        list.ends[pair] = start + Compress<Factors>(rows[0][tap] + cut.first, rows[1][tap] + cut.first, cut.size(), list.values + start, room_, list.positions + start);
      }
    }
  }

  void Multiply(float* memory, const SparseProduct& product) const {
    for (int64_t block = 0; block < blocks(); ++block) {
      product.columns == kWideColumns ? MultiplyBlock<kWideVectors>(memory, block, product) : MultiplyBlock<kNarrowVectors>(memory, block, product);
    }
  }

  // How many columns to take next, of a multiple of `kNarrowColumns`, so that those after them can be taken too.
  static int64_t ColumnsOf(int64_t left) { return left == kWideColumns || left >= kWideColumns + kNarrowColumns ? kWideColumns : kNarrowColumns; }

 private:
  struct Block {
    float* values;
    uint8_t* positions;
    int32_t* ends;  // Of each pair's values.
  };

  // A destination is asked for this many rows before it is written.
  static constexpr int64_t kRowsAhead = 4;

  int64_t BlockFloats() const { return 2 * room_ + room_ / 4 + most_pairs_; }

  SAMESIGHT_INLINE Block At(float* memory, int64_t block) const {
    float* const values = memory + block * BlockFloats();
    return {values, reinterpret_cast<uint8_t*>(values + 2 * room_), reinterpret_cast<int32_t*>(values + 2 * room_ + room_ / 4)};
  }

  // After the last rows come the first of the next columns.
  static SAMESIGHT_INLINE void Expect(const SparseProduct& product, int64_t row, int64_t columns) {
    const bool wraps = row >= 2 * product.pairs;
    const Destination& to = product.destinations[wraps ? row % 2 : row];
    for (int64_t at = 0; at < columns; at += kLineFloats) {
      const int64_t column = product.column + wraps * columns + at;
      Prefetch(to.output, column);
      if (to.residual) Prefetch(to.residual, column);
    }
  }

  template <int kWidth>
  __attribute__((noinline)) void MultiplyBlock(float* memory, int64_t block, const SparseProduct product) const {
    constexpr int kHeight = 2, kPanels = kWidth / kMostVectors, kColumns = kWidth * kLanes;
    const bool finishes = product.destinations && block + 1 == blocks();
    const Block list = At(memory, block);
    const float* const values[kHeight] = {list.values, list.values + room_};
    const Range cut = cuts_[block % per_tap_];
    const int64_t panel_floats = taps_ * depth_ * kWidestPanel, lines = CeilDiv(cut.size() * kWidestPanel, product.pairs * kLineFloats);
    const float* const first = product.weights + product.column * taps_ * depth_ + (block / per_tap_ * depth_ + cut.first) * kWidestPanel;
    // After the last block come the first of the next panels.
    int64_t coming = cut.size() * kWidestPanel + (block + 1 == blocks() ? (kPanels - 1) * panel_floats : 0);
    for (int64_t pair = 0, at = 0; pair < product.pairs; ++pair) {
      for (int64_t line = 0; line < lines; ++line, coming += kLineFloats) {
        for (int panel = 0; panel < kPanels; ++panel) PrefetchFar(first, panel * panel_floats + coming);
      }
      product.streams->Step();
      for (int row = 0; finishes && row < kHeight; ++row) Expect(product, 2 * pair + row + kRowsAhead, kColumns);
      float* const own = product.sums + 2 * pair * kColumns;
      Floats sums[kHeight][kWidth];
      SAMESIGHT_EACH_SUM sums[row][i] = Load((block ? own + row * kColumns : product.bias + product.column) + i * kLanes);
      for (const int64_t end = list.ends[pair]; at < end; ++at) {
        const float* const factors = first + list.positions[at] * kWidestPanel;
        const Floats upper = SplatFactor<Factors>(values[0] + at), lower = SplatFactor<Factors>(values[1] + at);
        SAMESIGHT_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          const Floats weights = InRegister(Load(factors + i / kMostVectors * panel_floats + i % kMostVectors * kLanes));
          sums[0][i] = Factors::AddProducts(sums[0][i], upper, weights), sums[1][i] = Factors::AddProducts(sums[1][i], lower, weights);
        }
      }
      if (finishes) {
        const Destination to[kHeight] = {product.destinations[2 * pair], product.destinations[2 * pair + 1]};
        const Floats low = Splat(product.bounds[0]), high = Splat(product.bounds[1]);
        if (to[0].residual) {
          SAMESIGHT_EACH_SUM sums[row][i] += Load(to[row].residual + product.column + i * kLanes);
        }
        SAMESIGHT_EACH_SUM Store(AtMost(AtLeast(sums[row][i], low), high), to[row].output + product.column + i * kLanes);
      } else {
        SAMESIGHT_EACH_SUM Store(sums[row][i], own + row * kColumns + i * kLanes);
      }
    }
  }

  const int64_t taps_, depth_, per_tap_, most_pairs_, room_;
  std::vector<Range> cuts_;
};
