// Softmax, normalisation and sums along the last axis, which is dense.

constexpr int kRowAxis = kRank - 2, kLastAxis = kRank - 1;

int64_t CountMatrices(const Tensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < kRowAxis; ++axis) count *= tensor.shape[axis];
  return count;
}

// Where a row starts. `matrix` counts over the axes before the last two.
float* RowOf(const Tensor& tensor, Regions regions, int64_t matrix, int64_t row) {
  int64_t offset = row * tensor.strides[kRowAxis];
  for (int axis = kRowAxis - 1; matrix > 0; matrix /= tensor.shape[axis--]) offset += matrix % tensor.shape[axis] * tensor.strides[axis];
  return Start(tensor, regions) + offset;
}

class AlongRows : public Step {
 public:
  explicit AlongRows(const Operation& operation)
      : Step(operation), length_(op_.input.shape[kLastAxis]), row_floats_(RoundUp(length_, kLanes)), most_rows_(CeilDiv(kTaskFloats, row_floats_)) {
    blocks_ = CeilDiv(op_.input.shape[kRowAxis], most_rows_);
    tasks_ = CountMatrices(op_.input) * blocks_;
    scratch_floats_ = most_rows_ * row_floats_ + kBundleFloats;
  }

  void Run(int64_t task, Regions regions, float* scratch) const override {
    const Range rows = Part(task % blocks_, blocks_, op_.input.shape[kRowAxis]);
    const float* const from = RowOf(op_.input, regions, task / blocks_, rows.first);
    float* const to = RowOf(op_.output, regions, task / blocks_, rows.first);
    if (op_.kind == Kind::kSoftmax) return Softmax(from, rows.size(), scratch, to);
    for (int64_t row = 0; row < rows.size(); ++row) {
      const float* const values = from + row * op_.input.strides[kRowAxis];
      float* const results = to + row * op_.output.strides[kRowAxis];
      if (op_.kind == Kind::kSum) *results = Sum<false>(values)[0] * op_.factor;
      else Normalise(values, Start(op_.other, regions), Start(op_.bias, regions), scratch, results);
    }
  }

 private:
  static constexpr int64_t kTaskFloats = 4096, kRunFloats = 32 * kLanes;

  // In runs, so that a long row's sum does not swallow its last values.
  template <bool kSquares>
  SAMESIGHT_INLINE Floats Sum(const float* values) const {
    const int64_t length = length_;
    Floats all = {};
    for (int64_t first = 0; first < length; first += kRunFloats) {
      Floats run = {};
      for (int64_t at = first, end = std::min(length, first + kRunFloats); at < end; at += kLanes) {
        const Floats each = Load(values + at, length - at);
        run += kSquares ? each * each : each;
      }
      all += run;
    }
    return SumAcross(all);
  }

  void Normalise(const float* values, const float* scale, const float* bias, float* centred, float* to) const {
    const int64_t length = length_;
    const Floats mean = Sum<false>(values) / float(length);
    for (int64_t at = 0; at < length; at += kLanes) Store(Load(values + at, length - at) - mean, centred + at);
    const float factor = 1 / __builtin_sqrtf(Sum<true>(centred)[0] / length + op_.epsilon);
    for (int64_t at = 0; at < length; at += kLanes) {
      Floats each = Load(centred + at) * factor;
      if (scale) each *= Load(scale + at, length - at);
      if (bias) each += Load(bias + at, length - at);
      Store(each, to + at, length - at);
    }
  }

  // The exponentials of all the rows are taken together, since a row may be shorter than a bundle.
  void Softmax(const float* from, int64_t rows, float* powers, float* to) const {
    const int64_t length = length_, step = row_floats_, last = step - kLanes;
    Floats beyond = {};
    for (int64_t lane = length - last; lane < kLanes; ++lane) beyond[lane] = -kInfinity;
    for (int64_t row = 0; row < rows; ++row, from += op_.input.strides[kRowAxis]) {
      const Floats end = Load(from + last, length - last) + beyond;
      Floats most = end;
      for (int64_t at = 0; at < last; at += kLanes) most = AtLeast(most, Load(from + at));
      most = MaximumAcross(most);
      for (int64_t at = 0; at < last; at += kLanes) Store(Load(from + at) - most, powers + row * step + at);
      Store(end - most, powers + row * step + last);
    }
    Activate({Function::kExp, 0, 0}, powers, rows * step);
    for (int64_t row = 0; row < rows; ++row, powers += step, to += op_.output.strides[kRowAxis]) {
      const Floats factor = 1 / Sum<false>(powers);
      for (int64_t at = 0; at < length; at += kLanes) {
        const Floats each = Load(powers + at) * factor;
        Store(op_.activation.function != Function::kZeroForNan ? each : each == each ? each : Floats{}, to + at, length - at);
      }
    }
  }

  const int64_t length_, row_floats_, most_rows_;
  int64_t blocks_;
};
