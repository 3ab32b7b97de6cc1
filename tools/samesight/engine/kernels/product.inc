// The matrix product in which most of the arithmetic happens: a few rows times one panel of weights.

constexpr int kRows = 6, kMostVectors = SAMESIGHT_REGISTERS / 8;
constexpr int64_t kWidestPanel = kMostVectors * kLanes;

// What the floats of a product's rows and weights hold. The other kind is bf16.inc's `Pairs`.
struct Singles {
  static constexpr bool kArePairs = false;
  static SAMESIGHT_INLINE Floats AddProducts(Floats sums, Floats inputs, Floats weights) { return sums + inputs * weights; }
};

// Only integer arithmetic may touch a pair. One whose second value is zero reads as a subnormal float, and so as zero.
SAMESIGHT_INLINE uint32_t BitsAt(const float* from) {
  uint32_t bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return bits;
}

template <class Factors>
SAMESIGHT_INLINE Floats SplatFactor(const float* from) {
  if constexpr (Factors::kArePairs) return Floats(BitsAt(from) + Bits{});
  else return Splat(*from);
}

// How a row's values lie.
enum class Walk {
  kDense,    // Side by side under each tap. The panel is full.
  kStrided,  // `step` apart under each tap.
  kListed,   // At `offsets` from the first tap. For an image's few planes, where a tap is too short for a loop.
};

struct Product {
  const float* const* rows;  // [taps][kRows]. Each has `depth` values from `shift` on.
  int64_t shift, taps, depth, step;
  const int64_t* offsets;
  // It is done for this many tiles of rows, whose shifts are this far apart.
  int64_t tiles, shift_step;
  const float* weights;  // [taps * depth][panel].
  int64_t panel;
  const float* bias;  // May be null.
  float* sums;
  int64_t sum_step;
  // If it has these, the sums are final.
  const float* residual;
  int64_t residual_step;
  const float* bounds;
  // Memory to ask for, for each row. May be null.
  const float* expected;
  int64_t expected_step;
  Streams* streams;  // It takes a step for each tile. May be null.
  // Weights that a later product needs are asked for little by little: `ahead_step` bytes for each two values.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <class Factors, int kHeight, int kWidth>
SAMESIGHT_INLINE void Accumulate(const float* const (&rows)[kHeight], int64_t at, const float* weights, Floats (&sums)[kHeight][kWidth]) {
  Floats line[kWidth];
  SAMESIGHT_UNROLL
  for (int i = 0; i < kWidth; ++i) line[i] = Load(weights + i * kLanes);
  SAMESIGHT_UNROLL
  for (int row = 0; row < kHeight; ++row) {
    const Floats input = SplatFactor<Factors>(rows[row] + at);
    SAMESIGHT_UNROLL
    for (int i = 0; i < kWidth; ++i) sums[row][i] = Factors::AddProducts(sums[row][i], input, line[i]);
  }
}

#define SAMESIGHT_EACH_SUM SAMESIGHT_UNROLL for (int row = 0; row < kHeight; ++row) SAMESIGHT_UNROLL for (int i = 0; i < kWidth; ++i)

template <class Factors, int kHeight, int kWidth, Walk kWalk>
SAMESIGHT_INLINE void MultiplyTile(Product& product, int64_t tile) {
  if (product.expected) {
    SAMESIGHT_UNROLL
    for (int row = 0; row < kHeight; ++row) {
      for (int column = 0; column < kWidth * kLanes; column += kLineFloats) Prefetch(product.expected, (tile * kRows + row) * product.expected_step + column);
    }
  }
  if (product.streams) product.streams->Step();
  const int64_t shift = product.shift + tile * product.shift_step;
  Floats sums[kHeight][kWidth];
  SAMESIGHT_EACH_SUM sums[row][i] = product.bias ? Load(product.bias + i * kLanes) : Floats{};
  const int64_t panel = kWalk == Walk::kDense ? kWidth * kLanes : product.panel;
  const float* weights = product.weights;
  uintptr_t ahead = product.ahead;
  const float* const* tap = product.rows;
  for (int64_t left = kWalk == Walk::kListed ? 1 : product.taps; left > 0; --left, tap += kRows) {
    const float* rows[kHeight];
    SAMESIGHT_UNROLL
    for (int row = 0; row < kHeight; ++row) rows[row] = tap[row] + shift;
    if constexpr (kWalk == Walk::kDense) {
      int64_t at = 0;
      for (const int64_t even = product.depth & ~1, ahead_step = product.ahead_step; at < even; at += 2, weights += 2 * panel, ahead += ahead_step) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
        Accumulate<Factors>(rows, at, weights, sums);
        Accumulate<Factors>(rows, at + 1, weights + panel, sums);
      }
      if (at < product.depth) Accumulate<Factors>(rows, at, weights, sums), weights += panel;
    } else if constexpr (kWalk == Walk::kStrided) {
      for (int64_t at = 0, end = product.depth * product.step; at < end; at += product.step, weights += panel) Accumulate<Factors>(rows, at, weights, sums);
    } else {
      for (const int64_t *at = product.offsets, *end = at + product.taps * product.depth; at < end; ++at, weights += panel) Accumulate<Factors>(rows, *at, weights, sums);
    }
  }
  product.ahead = ahead;
  if (product.residual) {
    const float* const residual = product.residual + tile * kRows * product.residual_step;
    SAMESIGHT_EACH_SUM sums[row][i] += Load(residual + row * product.residual_step + i * kLanes);
  }
  if (product.bounds) {
    const Floats low = Splat(product.bounds[0]), high = Splat(product.bounds[1]);
    SAMESIGHT_EACH_SUM sums[row][i] = AtMost(AtLeast(sums[row][i], low), high);
  }
  const int64_t sum_step = product.sum_step;
  float* const to = product.sums + tile * kRows * sum_step;
  SAMESIGHT_EACH_SUM Store(sums[row][i], to + row * sum_step + i * kLanes);
}

template <class Factors, int kHeight, int kWidth, Walk kWalk>
void Multiply(Product& product) {
  for (int64_t tile = 0; tile < product.tiles; ++tile) MultiplyTile<Factors, kHeight, kWidth, kWalk>(product, tile);
}

using Multiplier = void (*)(Product&);

// It may compute more rows than these, so all `kRows` must be readable.
template <class Factors, int kWidth = kMostVectors>
Multiplier MultiplierFor(int64_t rows, int64_t columns, int64_t panel, Walk walk) {
  if constexpr (kWidth > 1) {
    if (columns <= (kWidth - 1) * kLanes) return MultiplierFor<Factors, kWidth - 1>(rows, columns, panel, walk);
  }
  if (walk == Walk::kListed) return Multiply<Factors, kRows, kWidth, Walk::kListed>;
  if (walk == Walk::kStrided || panel != kWidth * kLanes) return rows <= 4 ? Multiply<Factors, 4, kWidth, Walk::kStrided> : Multiply<Factors, kRows, kWidth, Walk::kStrided>;
  return rows <= 2 ? Multiply<Factors, 2, kWidth, Walk::kDense> : rows <= 4 ? Multiply<Factors, 4, kWidth, Walk::kDense> : Multiply<Factors, kRows, kWidth, Walk::kDense>;
}

// The step at which a panel's weights are all asked for while `rows` rows are multiplied by the one before it.
int64_t AheadStep(int64_t rows, int64_t panel) { return std::min(kLineBytes, CeilDiv(2 * panel * sizeof(float), CeilDiv(rows, kRows))); }

// Blocks of rows times runs of panels. A thread takes neighbouring tasks, which share whichever side is larger.
class Grid {
 public:
  struct Cell {
    Range rows, panels;
  };

  // least_rows: fewer would not pay for reading the weights.
  // unit: how many panels stay together.
  Grid(int64_t rows, int64_t panels, int64_t most_rows, int64_t least_rows, int64_t wanted, bool weights_are_larger, int64_t unit = 1)
      : rows_(rows), panels_(panels), unit_(unit), by_panels_(weights_are_larger) {
    const int64_t fewest = CeilDiv(CeilDiv(rows, kRows), most_rows / kRows);
    blocks_ = by_panels_ ? fewest : std::max(fewest, std::min(wanted, rows / least_rows));
    runs_ = std::min(panels / unit, CeilDiv(wanted, blocks_));
  }

  int64_t count() const { return blocks_ * runs_; }
  int64_t most_rows() const { return CeilDiv(CeilDiv(rows_, kRows), blocks_) * kRows; }

  Cell operator[](int64_t index) const {
    const int64_t block = by_panels_ ? index % blocks_ : index / runs_, run = by_panels_ ? index / blocks_ : index % runs_;
    return {Part(block, blocks_, rows_, kRows), Part(run, runs_, panels_, unit_)};
  }

 private:
  int64_t rows_, panels_, unit_, blocks_, runs_;
  bool by_panels_;
};
