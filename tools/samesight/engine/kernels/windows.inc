// The largest value or the mean under a window, which may be the whole map.

class Pool : public Step {
 public:
  Pool(const Operation& operation, int64_t threads)
      : Step(operation), pixels_(op_.output.shape[kImage] * op_.output.shape[kY] * op_.output.shape[kX]), blocks_(std::min(pixels_, threads * kTasksPerThread)) {
    runs_ = std::min(CeilDiv(op_.output.shape[kChannel], kVectors * kLanes), CeilDiv(threads, blocks_));
    tasks_ = blocks_ * runs_;
  }

  void Run(int64_t task, Regions regions, float*) const override {
    Reduce(Part(task / runs_, blocks_, pixels_), Part(task % runs_, runs_, op_.output.shape[kChannel], kVectors * kLanes), regions);
  }

  void RunLines(Range lines, Regions regions, float*) const override {
    Reduce({lines.first * op_.output.shape[kX], lines.end * op_.output.shape[kX]}, {0, op_.output.shape[kChannel]}, regions);
  }

 private:
  static constexpr int kVectors = 4;

  // The input's lines or columns under the window at this position.
  Range Covered(int axis, int64_t position) const {
    const int64_t first = position * op_.stride[axis] - op_.padding[axis];
    return {std::max<int64_t>(first, 0), std::min(first + op_.window[axis], op_.input.shape[kY + axis])};
  }

  void Reduce(Range pixels, Range channels, Regions regions) const {
    op_.kind == Kind::kMaximumPool ? Reduce<true>(pixels, channels, regions) : Reduce<false>(pixels, channels, regions);
  }

  template <bool kMaximum>
  void Reduce(Range pixels, Range channels, Regions regions) const {
    const int64_t height = op_.output.shape[kY], width = op_.output.shape[kX];
    Pixel at = Pixel::At(pixels.first, height, width);
    for (int64_t left = pixels.size(); left > 0; --left, at.Advance(height, width)) {
      const Range lines = Covered(0, at.y), columns = Covered(1, at.x);
      const float* const from = Start(op_.input, regions) + OffsetOf(op_.input, {at.image, lines.first, columns.first});
      float* const to = Start(op_.output, regions) + OffsetOf(op_.output, at);
      const float factor = kMaximum ? 1 : Start(op_.other, regions)[at.y * width + at.x];
      int64_t channel = channels.first;
      for (; channel + kVectors * kLanes <= channels.end; channel += kVectors * kLanes) {
        Window<kMaximum, kVectors>(from + channel, lines.size(), columns.size(), factor, kLanes, to + channel);
      }
      for (; channel < channels.end; channel += kLanes) {
        Window<kMaximum, 1>(from + channel, lines.size(), columns.size(), factor, channels.end - channel, to + channel);
      }
    }
  }

  // Each line is summed apart, so that a large map's sum does not swallow its last values.
  template <bool kMaximum, int kWidth>
  SAMESIGHT_INLINE void Window(const float* from, int64_t lines, int64_t columns, float factor, int64_t lanes, float* to) const {
    const int64_t line_step = op_.input.strides[kY], column_step = op_.input.strides[kX];
    Floats all[kWidth];
    SAMESIGHT_UNROLL
    for (int i = 0; i < kWidth; ++i) all[i] = Splat(kMaximum ? -kInfinity : 0);
    for (int64_t y = 0; y < lines; ++y) {
      Floats sums[kWidth] = {};
      for (int64_t x = 0; x < columns; ++x) {
        SAMESIGHT_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          const Floats values = Load(from + y * line_step + x * column_step + i * kLanes, lanes);
          // A comparison would drop a NaN, and so hide a broken model. The sum of squares carries it.
          if constexpr (kMaximum) all[i] = AtLeast(all[i], values), sums[i] += values * values;
          else sums[i] += values;
        }
      }
      SAMESIGHT_UNROLL
      for (int i = 0; i < kWidth; ++i) all[i] = !kMaximum ? all[i] + sums[i] : sums[i] == sums[i] ? all[i] : sums[i];
    }
    SAMESIGHT_UNROLL
    for (int i = 0; i < kWidth; ++i) Store(all[i] * factor, to + i * kLanes, lanes);
  }

  const int64_t pixels_, blocks_;
  int64_t runs_;
};
