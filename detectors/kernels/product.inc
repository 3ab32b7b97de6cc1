// The matrix product in which all the arithmetic happens: kRows rows times one strip of weights.

constexpr int kVectors = kLanes == 16 ? 4 : 2;

// Memory that a later product will need, asked for little by little while this one computes.
class Ahead {
 public:
  Ahead() = default;

  // Spreads the bytes over products of this many words in all.
  Ahead(const void* start, int64_t bytes, int64_t words)
      : next_(reinterpret_cast<uintptr_t>(start)), step_(std::min(kLine, CeilDiv(bytes, words / 2 * (kStrip / kLanes / kVectors)))) {}

  DETECTORS_INLINE void Step() {
    __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);
    next_ += step_;
  }

 private:
  uintptr_t next_ = reinterpret_cast<uintptr_t>(&kLine), step_ = 0;
};

// The next task's part of the large maps, asked for in order, as memory gives it quickest.
class Streams {
 public:
  // `turns` calls of `Step` ask for all of it.
  void Add(const void* start, int64_t bytes, int64_t turns) { streams_[count_++] = {reinterpret_cast<uintptr_t>(start), RoundUp(CeilDiv(bytes, turns), kLine)}; }

  DETECTORS_INLINE void Step() {
    for (int i = 0; i < count_; streams_[i].next += streams_[i].step, ++i) {
      for (int64_t at = 0; at < streams_[i].step; at += kLine) __builtin_prefetch(reinterpret_cast<const void*>(streams_[i].next + at), 0, 2);
    }
  }

 private:
  struct {
    uintptr_t next;
    int64_t step;
  } streams_[3];
  int count_ = 0;
};

// Words and sums are typed as floats, whatever their bits hold. The two dot products are assembly so that one
// target serves the processors with and without them.
template <Method kMethod>
DETECTORS_INLINE void MultiplyAdd(Floats& sums, Floats inputs, Floats weights) {
#if DETECTORS_LANES == 16
  if constexpr (kMethod == Method::kBfloat16) asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  if constexpr (kMethod == Method::kBytes) asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
#endif
  if constexpr (kMethod == Method::kFloat) sums += inputs * weights;
}

struct Product {
  const float* rows;
  int64_t row_step;
  const float* weights;  // [words][kStrip].
  int64_t words;
  float* sums;  // [kRows][kStrip].
  bool resume;  // Whether to add to the sums.
};

template <Method kMethod, int kWidth>
void MultiplyColumns(const Product& product, int64_t column, Ahead (&ahead)[2]) {
  Floats sums[kRows][kWidth];
  float* const stored = product.sums + column;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kWidth; ++i) {
    sums[i / kWidth][i % kWidth] = product.resume ? Read<Floats>(stored + i / kWidth * kStrip + i % kWidth * kLanes) : Floats{};
  }
  Ahead first = ahead[0], second = ahead[1];
  const float *rows = product.rows, *weights = product.weights + column;
  const int64_t row_step = product.row_step;
  for (const float* end = rows + product.words; rows < end; rows += 2, weights += 2 * kStrip) {
    first.Step();
    second.Step();
#pragma GCC unroll 2
    for (int word = 0; word < 2; ++word) {
      Floats line[kWidth];
#pragma GCC unroll 4
      for (int i = 0; i < kWidth; ++i) line[i] = Read<Floats>(weights + word * kStrip + i * kLanes);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Floats input = Floats(Read<uint32_t>(rows + row * row_step + word) | Bits{});
#pragma GCC unroll 4
        for (int i = 0; i < kWidth; ++i) MultiplyAdd<kMethod>(sums[row][i], input, line[i]);
      }
    }
  }
  ahead[0] = first;
  ahead[1] = second;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kWidth; ++i) Write(sums[i / kWidth][i % kWidth], stored + i / kWidth * kStrip + i % kWidth * kLanes);
}

// Only the first `columns` of the sums are sure to be written, to a whole vector.
template <Method kMethod>
DETECTORS_INLINE void Multiply(const Product& product, int64_t columns, Ahead (&ahead)[2]) {
  for (int64_t column = 0; column < columns; column += kVectors * kLanes) {
    if (columns - column <= kLanes) {
      MultiplyColumns<kMethod, 1>(product, column, ahead);
    } else {
      MultiplyColumns<kMethod, kVectors>(product, column, ahead);
    }
  }
}

// The rows have a strip's worth of inputs, of which each group of `words` outputs sees its own `words`.
DETECTORS_INLINE void MultiplyGroups(Product product, Ahead (&ahead)[2]) {
  const int64_t step = std::min(product.words, kVectors * kLanes);
  for (int64_t first = 0; first < kStrip; first += product.words, product.rows += product.words) {
    for (int64_t column = first; column < first + product.words; column += step) {
      if (step == kVectors * kLanes) {
        MultiplyColumns<Method::kFloat, kVectors>(product, column, ahead);
      } else {
        for (int64_t at = column; at < column + step; at += kLanes) MultiplyColumns<Method::kFloat, 1>(product, at, ahead);
      }
    }
  }
}
