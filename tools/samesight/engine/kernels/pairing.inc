// Rounds a product's input to pairs of bf16 along the last axis, which is dense. A last value that is alone gets a zero.

template <class Factors>
class Pairing : public Step {
 public:
  Pairing(const Operation& operation, int64_t threads)
      : Step(operation),
        length_(op_.input.shape[kLastAxis]),
        width_(op_.input.shape[kRowAxis]),
        rows_(CountMatrices(op_.input) * width_),
        is_one_run_(op_.input.strides[kRowAxis] == length_ && 2 * op_.output.strides[kRowAxis] == length_) {
    tasks_ = std::min({rows_, threads * kTasksPerThread, CeilDiv(rows_ * length_, kLeastFloats)});
  }

  void Run(int64_t task, Regions regions, float*) const override { RunRows(Part(task, tasks_, rows_), regions); }
  void RunLines(Range lines, Regions regions, float*) const override { RunRows({lines.first * width_, lines.end * width_}, regions); }

 private:
  static constexpr int64_t kLeastFloats = 8192;

  void RunRows(Range rows, Regions regions) const {
    const int64_t input_step = op_.input.strides[kRowAxis], output_step = op_.output.strides[kRowAxis];
    for (int64_t row = rows.first, count = 0; row < rows.end; row += count) {
      count = std::min(rows.end - row, width_ - row % width_);
      const float* const from = RowOf(op_.input, regions, row / width_, row % width_);
      float* const to = RowOf(op_.output, regions, row / width_, row % width_);
      const int64_t runs = is_one_run_ ? 1 : count, length = is_one_run_ ? count * length_ : length_;
      for (int64_t run = 0; run < runs; ++run) Round(from + run * input_step, length, to + run * output_step);
    }
  }

  static SAMESIGHT_INLINE void Round(const float* from, int64_t left, float* to) {
    for (; left >= 2 * kLanes; left -= 2 * kLanes, from += 2 * kLanes, to += kLanes) Store(Factors::OfNeighbours(Load(from), Load(from + kLanes)), to);
    if (left) Store(Factors::OfNeighbours(Load(from, left), left > kLanes ? Load(from + kLanes, left - kLanes) : Floats{}), to, CeilDiv(left, 2));
  }

  const int64_t length_, width_, rows_;
  const bool is_one_run_;
};
