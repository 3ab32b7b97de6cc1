// The way from a convolution's sums to its output.

// Enough that threads finish together, and few enough that each task is worth its set-up.
constexpr int64_t kTasksPerThread = 8;

struct Pixel {
  int64_t image, y, x;

  static Pixel At(int64_t index, int64_t height, int64_t width) { return {index / width / height, index / width % height, index % width}; }

  SAMESIGHT_INLINE void Advance(int64_t height, int64_t width, int64_t pixels = 1) {
    for (x += pixels; x >= width; x -= width) {
      if (++y == height) y = 0, ++image;
    }
  }
};

SAMESIGHT_INLINE int64_t OffsetOf(const Tensor& maps, const Pixel& pixel) {
  return pixel.image * maps.strides[kImage] + pixel.y * maps.strides[kY] + pixel.x * maps.strides[kX];
}

// Memory that the next task will most likely need, asked for in order and little by little while this one computes.
class Streams {
 public:
  // `turns` calls of `Step` ask for all of it.
  void Add(const float* start, int64_t skipped, int64_t floats, int64_t turns) {
    if (start) streams_[count_++] = {start, skipped, CeilDiv(floats, turns * kLineFloats)};
  }

  bool empty() const { return !count_; }

  SAMESIGHT_INLINE void Step() {
    for (Stream* stream = streams_; stream < streams_ + count_; ++stream) {
      const int64_t first = stream->at, end = stream->at += stream->lines * kLineFloats;
      for (int64_t at = first; at < end; at += kLineFloats) PrefetchFar(stream->start, at);
    }
  }

 private:
  struct Stream {
    const float* start;
    int64_t at, lines;
  };
  Stream streams_[3];
  int count_ = 0;
};

// Where the channels of some evenly spaced pixels go, and what is added to them.
struct Destination {
  float* output;
  const float* residual;  // May be null.
};

class Outputs {
 public:
  Outputs(const Operation& operation, Regions regions, int64_t group = 0)
      : op_(operation), output_(Start(op_.output, regions) + group * op_.output.strides[kGroup]), residual_(Start(op_.residual, regions)) {
    if (residual_) residual_ += group * op_.residual.strides[kGroup];
  }

  SAMESIGHT_INLINE Destination Locate(const Pixel& pixel, int64_t channel = 0) const {
    return {output_ + OffsetOf(op_.output, pixel) + channel, residual_ ? residual_ + OffsetOf(op_.residual, pixel) + channel : nullptr};
  }

  SAMESIGHT_INLINE Destination Beyond(const Destination& from, int64_t pixels, int64_t channels, Axis axis = kX) const {
    return {from.output + pixels * op_.output.strides[axis] + channels, residual_ ? from.residual + pixels * op_.residual.strides[axis] + channels : nullptr};
  }

  // Asks for the memory that `Write` will touch, so that it comes while the sums are computed.
  SAMESIGHT_INLINE void Expect(const Destination& to, int64_t pixels, int64_t columns) const {
    for (int64_t i = 0; i < pixels; ++i) {
      for (int64_t column = 0; column < columns; column += kLineFloats) {
        Prefetch(to.output, i * op_.output.strides[kX] + column);
        if (residual_) Prefetch(to.residual, i * op_.residual.strides[kX] + column);
      }
    }
  }

  // sums: [pixels][step], after their activation.
  SAMESIGHT_INLINE void Write(const float* sums, int64_t step, const Destination& to, int64_t pixels, int64_t columns) const {
    residual_ ? Write<true>(sums, step, to, pixels, columns) : Write<false>(sums, step, to, pixels, columns);
  }

 private:
  template <bool kAdds>
  SAMESIGHT_INLINE void Write(const float* sums, int64_t step, const Destination& to, int64_t pixels, int64_t columns) const {
    const Floats low = Splat(op_.bounds[0]), high = Splat(op_.bounds[1]);
    const int64_t output_step = op_.output.strides[kX], residual_step = op_.residual.strides[kX];
    float* const output = to.output;
    const float* const residual = to.residual;
    int64_t column = 0;
    for (; column + 2 * kLanes <= columns; column += 2 * kLanes) {
      for (int64_t i = 0; i < pixels; ++i) {
        SAMESIGHT_UNROLL
        for (int64_t half = 0; half < 2; ++half) {
          const int64_t at = column + half * kLanes;
          Floats values = Load(sums + i * step + at);
          if constexpr (kAdds) values += Load(residual + i * residual_step + at);
          Store(AtMost(AtLeast(values, low), high), output + i * output_step + at);
        }
      }
    }
    for (; column < columns; column += kLanes) {
      for (int64_t i = 0; i < pixels; ++i) {
        Floats values = Load(sums + i * step + column);
        if constexpr (kAdds) values += Load(residual + i * residual_step + column, columns - column);
        Store(AtMost(AtLeast(values, low), high), output + i * output_step + column, columns - column);
      }
    }
  }

  const Operation& op_;
  float* const output_;
  const float* residual_;
};
