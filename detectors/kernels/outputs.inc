// From sums to a convolution's stored outputs: scale, bias, residual and ReLU.

struct Pixel {
  int64_t image, y, x;
};

// Where a pixel's outputs and residuals start, in elements.
struct Offsets {
  int64_t output, residual;
  // Of a quantised window: what one level is worth, and the level that stands for 0.
  float step = 1, zero = 0;
};

class Outputs {
 public:
  explicit Outputs(const Convolution& convolution)
      : height(OutputSide(convolution.filter, convolution.height)), width(OutputSide(convolution.filter, convolution.width)), c_(convolution) {}

  const int64_t height, width;

  DETECTORS_INLINE Offsets Locate(Pixel pixel) const {
    const int64_t shift = c_.residual_shift, outputs = c_.filter.outputs;
    const int64_t coarse_row = pixel.image * (height >> shift) + (pixel.y >> shift);
    return {((pixel.image * height + pixel.y) * width + pixel.x) * outputs, (coarse_row * (width >> shift) + (pixel.x >> shift)) * outputs};
  }

  int64_t Columns(int64_t strip) const { return std::min(kStrip, c_.filter.outputs - strip * kStrip); }

  DETECTORS_INLINE void Expect(const Offsets* pixels, int64_t count, int64_t strip) const {
    const int64_t size = BytesOf(c_.output_type), first = strip * kStrip, bytes = Columns(strip) * size;
    for (const Offsets* pixel = pixels; pixel < pixels + count; ++pixel) {
      Prefetch(static_cast<const char*>(c_.output) + (pixel->output + first) * size, bytes);
      if (c_.residual) Prefetch(static_cast<const char*>(c_.residual) + (pixel->residual + first) * size, bytes);
    }
  }

  // sums: [count][kStrip].
  void Finish(const float* sums, const Offsets* pixels, int64_t count, int64_t strip) const {
    if (c_.output_type == Type::kBfloat16) return FinishAs<Type::kBfloat16>(sums, pixels, count, strip);
    if (c_.output_type == Type::kFloat16) return FinishAs<Type::kFloat16>(sums, pixels, count, strip);
    FinishAs<Type::kFloat32>(sums, pixels, count, strip);
  }

 private:
  template <Type kType>
  void FinishAs(const float* sums, const Offsets* pixels, int64_t count, int64_t strip) const {
    const bool whole = c_.filter.method == Method::kBytes, quantised = c_.gain;
    const Floats least = Floats{} + (c_.relu ? 0 : -INFINITY);
    for (int64_t column = 0, columns = Columns(strip); column < columns; column += kLanes) {
      const int64_t first = strip * kStrip + column, left = columns - column;
      const Floats bias = Load<Type::kFloat32>(c_.bias + first, left);
      const Floats scale = quantised ? Load<Type::kFloat32>(c_.scale + first, left) : Floats{};
      const Floats totals = quantised ? Load<Type::kFloat32>(c_.totals + first, left) : Floats{};
      const auto* residual = static_cast<const Element<kType>*>(c_.residual);
      auto* output = static_cast<Element<kType>*>(c_.output) + first;
      for (int64_t row = 0; row < count; ++row) {
        Floats values = Read<Floats>(sums + row * kStrip + column);
        if (whole) values = __builtin_convertvector(Ints(values), Floats);
        if (quantised) values = (values - totals * pixels[row].zero) * (scale * pixels[row].step);
        values += bias;
        if (residual) values += Load<kType>(residual + pixels[row].residual + first, left);
        // In this order NaN stays NaN, and an overflow is not hidden.
        Store<kType>(values < least ? least : values, output + pixels[row].output, left);
      }
    }
  }

  const Convolution& c_;
};
