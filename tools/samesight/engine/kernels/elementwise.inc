// Arithmetic and copies between tensors of any strides, with an activation.

class Elementwise : public Step {
 public:
  explicit Elementwise(const Operation& operation) : Step(operation) {
    const int64_t length = op_.output.shape[kLastAxis];
    // A transposed row takes each value from another cache line, which the next rows should still find.
    const bool gathers = op_.input.strides[kLastAxis] > 2 || op_.other.strides[kLastAxis] > 2;
    runs_ = CeilDiv(length, gathers ? 128 : kTaskFloats / 2);
    row_floats_ = RoundUp(CeilDiv(length, runs_), kLanes) + kLanes;
    const int64_t most_rows = CeilDiv(kTaskFloats, row_floats_);
    blocks_ = CeilDiv(op_.output.shape[kRowAxis], most_rows);
    tasks_ = CountMatrices(op_.output) * blocks_ * runs_;
    scratch_floats_ = (2 + most_rows) * row_floats_ + kBundleFloats;
  }

  void Run(int64_t task, Regions regions, float* scratch) const override {
    switch (op_.kind) {
      case Kind::kAdd: return Combine<Kind::kAdd>(task, regions, scratch);
      case Kind::kSubtract: return Combine<Kind::kSubtract>(task, regions, scratch);
      case Kind::kMultiply: return Combine<Kind::kMultiply>(task, regions, scratch);
      case Kind::kDivide: return Combine<Kind::kDivide>(task, regions, scratch);
      case Kind::kPrelu: return Combine<Kind::kPrelu>(task, regions, scratch);
      default: return Combine<Kind::kCopy>(task, regions, scratch);
    }
  }

 private:
  static constexpr int64_t kTaskFloats = 4096;

  // The values, side by side.
  static SAMESIGHT_INLINE const float* Dense(const float* from, int64_t step, int64_t count, float* spare) {
    if (step == 1) return from;
    if (step == 0) {
      for (int64_t at = 0; at < count; at += kLanes) Store(Splat(*from), spare + at);
    } else if (step == 2) {
      for (int64_t at = 0; at < count; ++at) spare[at] = from[at * 2];
    } else {
#pragma GCC unroll 4
      for (int64_t at = 0; at < count; ++at) spare[at] = from[at * step];
    }
    return spare;
  }

  template <Kind kKind>
  static SAMESIGHT_INLINE Floats Apply(Floats a, Floats b) {
    if constexpr (kKind == Kind::kAdd) return a + b;
    if constexpr (kKind == Kind::kSubtract) return a - b;
    if constexpr (kKind == Kind::kMultiply) return a * b;
    if constexpr (kKind == Kind::kDivide) return a / b;
    if constexpr (kKind == Kind::kPrelu) return a < 0 ? a * b : a;
    return a;
  }

  template <Kind kKind>
  void Combine(int64_t task, Regions regions, float* scratch) const {
    const int64_t matrix = task / runs_ / blocks_;
    const Range rows = Part(task / runs_ % blocks_, blocks_, op_.output.shape[kRowAxis]), columns = Part(task % runs_, runs_, op_.output.shape[kLastAxis], kLanes);
    const int64_t apart = op_.output.strides[kLastAxis];
    const Tensor &first = op_.input, &second = kKind == Kind::kCopy ? op_.input : op_.other;
    const float* const lefts = RowOf(first, regions, matrix, rows.first) + columns.first * first.strides[kLastAxis];
    const float* const rights = RowOf(second, regions, matrix, rows.first) + columns.first * second.strides[kLastAxis];
    float *const output = RowOf(op_.output, regions, matrix, rows.first) + columns.first * apart, *const staged = scratch + 2 * row_floats_;
    const bool stages = op_.activation.function != Function::kIdentity || apart != 1;
    const int64_t count = columns.size(), staged_step = RoundUp(count, kLanes), output_step = op_.output.strides[kRowAxis];
    for (int64_t row = 0; row < rows.size(); ++row) {
      const float* const left = Dense(lefts + row * first.strides[kRowAxis], first.strides[kLastAxis], count, scratch);
      const float* const right = kKind == Kind::kCopy ? left : Dense(rights + row * second.strides[kRowAxis], second.strides[kLastAxis], count, scratch + row_floats_);
      float* const to = stages ? staged + row * staged_step : output + row * output_step;
      for (int64_t at = 0; at < count; at += kLanes) {
        Store(Apply<kKind>(Load(left + at, count - at), Load(right + at, count - at)), to + at, count - at);
      }
    }
    if (!stages) return;
    Activate(op_.activation, staged, rows.size() * staged_step);
    for (int64_t row = 0; row < rows.size(); ++row) {
      const float* const from = staged + row * staged_step;
      float* const to = output + row * output_step;
      if (apart == 1) {
        for (int64_t at = 0; at < count; at += kLanes) Store(Load(from + at), to + at, count - at);
      } else {
#pragma GCC unroll 4
        for (int64_t at = 0; at < count; ++at) to[at * apart] = from[at];
      }
    }
  }

  int64_t runs_, row_floats_, blocks_;
};
