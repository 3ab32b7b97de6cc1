// A 3x3 convolution by Winograd's method: 36 products for a 4x4 tile and a pair of channels, in place of 144.
// The products are always of floats, since the transforms amplify their rounding.

// Each row is the polynomial that is zero at all the points but its own.
DETECTORS_INLINE void Spread(const Floats (&d)[kPatch], Floats (&v)[kPatch]) {
  constexpr float kA = kNear * kNear, kB = kFar * kFar;
  const Floats near_even = d[4] - kB * d[2], near_odd = d[3] - kB * d[1];
  const Floats far_even = d[4] - kA * d[2], far_odd = d[3] - kA * d[1];
  v[0] = kA * kB * d[0] - (kA + kB) * d[2] + d[4];
  v[1] = near_even + kNear * near_odd;
  v[2] = near_even - kNear * near_odd;
  v[3] = far_even + kFar * far_odd;
  v[4] = far_even - kFar * far_odd;
  v[5] = kA * kB * d[1] - (kA + kB) * d[3] + d[5];
}

// Each row is a power of the points.
DETECTORS_INLINE void Collect(const Floats (&m)[kPatch], Floats (&y)[kTile]) {
  const Floats near_even = m[1] + m[2], near_odd = m[1] - m[2], far_even = m[3] + m[4], far_odd = m[3] - m[4];
  y[0] = m[0] + near_even + far_even;
  y[1] = kNear * near_odd + kFar * far_odd;
  y[2] = kNear * kNear * near_even + kFar * kFar * far_even;
  y[3] = kNear * kNear * kNear * near_odd + kFar * kFar * kFar * far_odd + m[5];
}

// With groups, each strip of outputs has a strip of the input to itself. A stride of 2 then keeps every other pixel:
// that is as many products as a direct convolution has, and only three layers of a ResNeXt need it.
template <Type kType, bool kGrouped>
class Winograd {
 public:
  Winograd(const Convolution& convolution, int64_t threads)
      : c_(convolution),
        outputs_(convolution),
        channels_(kGrouped ? kStrip : c_.filter.channels),
        down_(CeilDiv(c_.height, kTile)),
        across_(CeilDiv(c_.width, kTile)),
        most_tiles_(MostTiles(channels_)),
        // One line more keeps the planes out of each other's cache sets.
        input_plane_(most_tiles_ * channels_ + 16),
        sum_plane_(most_tiles_ * kStrip + 16),
        tasks_(c_.batch * down_ * across_, c_.filter.outputs, most_tiles_, threads) {}

  int64_t count() const { return tasks_.count(); }
  int64_t scratch_words() const { return kPlanes * (input_plane_ + sum_plane_) + channels_; }

  void Run(int64_t index, float* inputs) const {
    const Task task = tasks_[index];
    const int64_t padded = RoundUp(task.rows, kRows), plane_words = c_.filter.channels * kStrip;
    float *const sums = inputs + kPlanes * input_plane_, *const zeros = sums + kPlanes * sum_plane_;
    std::fill(zeros, zeros + channels_, 0.f);
    for (int64_t strip = task.first_strip; strip < task.end_strip; ++strip) {
      for (int64_t tile = 0; tile < padded && (kGrouped || strip == task.first_strip); ++tile) {
        TransformPatch(Corner(task.first_row + std::min(tile, task.rows - 1)), kGrouped ? strip * kStrip : 0, zeros, inputs + tile * channels_);
      }
      for (int plane = 0; plane < kPlanes; ++plane) {
        const float* weights = static_cast<const float*>(c_.weights) + (strip * kPlanes + plane) * plane_words;
        const int64_t words = c_.filter.channels * padded / kRows;
        Ahead ahead[2] = {{weights + plane_words, plane_words * 4, words}, {inputs + (plane + 1) % kPlanes * input_plane_, padded * channels_ * 4, words}};
        for (int64_t tile = 0; tile < padded; tile += kRows) {
          const float* rows = inputs + plane * input_plane_ + tile * channels_;
          const Product product = {rows, channels_, weights, c_.filter.channels, sums + plane * sum_plane_ + tile * kStrip, false};
          if constexpr (kGrouped) {
            MultiplyGroups(product, ahead);
          } else {
            Multiply<Method::kFloat>(product, outputs_.Columns(strip), ahead);
          }
        }
      }
      for (int64_t tile = 0; tile < task.rows; ++tile) FinishTile(Corner(task.first_row + tile), sums + tile * kStrip, strip);
    }
  }

 private:
  // Every block reads all the weights, so the more of those there are, the more tiles should share them.
  static int64_t MostTiles(int64_t channels) { return channels <= 64 ? 24 : channels <= 256 ? 48 : 72; }

  Pixel Corner(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * kTile, tile % across_ * kTile};
  }

  void TransformPatch(Pixel corner, int64_t first, const void* zeros, float* to) const {
    const int64_t pixel_step = kGrouped ? c_.filter.outputs : channels_;
    const Element<kType>* patch[kPatch][kPatch];
    for (int64_t i = 0; i < kPlanes; ++i) {
      const int64_t y = corner.y - 1 + i / kPatch, x = corner.x - 1 + i % kPatch;
      const bool inside = y >= 0 && y < c_.height && x >= 0 && x < c_.width;
      patch[i / kPatch][i % kPatch] = static_cast<const Element<kType>*>(inside ? c_.input : zeros) + (inside ? ((corner.image * c_.height + y) * c_.width + x) * pixel_step + first : 0);
      if (kGrouped && inside && first + kStrip < pixel_step) Prefetch(patch[i / kPatch][i % kPatch] + kStrip, kStrip * BytesOf(kType));
    }
    const int64_t plane = input_plane_;
    for (int64_t channel = 0; channel < channels_; channel += kLanes) {
      Floats lines[kPatch][kPatch], from[kPatch], spread[kPatch];
      for (int y = 0; y < kPatch; ++y) {
        for (int x = 0; x < kPatch; ++x) from[x] = Load<kType>(patch[y][x] + channel);
        Spread(from, lines[y]);
      }
      for (int x = 0; x < kPatch; ++x) {
        for (int y = 0; y < kPatch; ++y) from[y] = lines[y][x];
        Spread(from, spread);
        for (int y = 0; y < kPatch; ++y) Write(spread[y], to + (y * kPatch + x) * plane + channel);
      }
    }
  }

  void FinishTile(Pixel corner, const float* sums, int64_t strip) const {
    const int64_t stride = kGrouped ? c_.filter.stride : 1, side = kTile / stride;
    corner.y /= stride, corner.x /= stride;
    const int64_t height = std::min(side, outputs_.height - corner.y), width = std::min(side, outputs_.width - corner.x);
    Offsets offsets[kTile * kTile];
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) offsets[y * width + x] = outputs_.Locate({corner.image, corner.y + y, corner.x + x});
    }
    outputs_.Expect(offsets, height * width, strip);
    alignas(kLine) float tile[kTile * kTile * kStrip];
    const int64_t plane = sum_plane_;
    for (int64_t column = 0, columns = outputs_.Columns(strip); column < columns; column += kLanes) {
      Floats lines[kPatch][kTile], from[kPatch], collected[kTile];
      for (int x = 0; x < kPatch; ++x) {
        for (int y = 0; y < kPatch; ++y) from[y] = Read<Floats>(sums + (y * kPatch + x) * plane + column);
        Collect(from, lines[x]);
      }
      // In a narrow tile, each line overwrites the surplus of the one before.
      for (int y = 0; y < side; ++y) {
        for (int x = 0; x < kPatch; ++x) from[x] = lines[x][y * stride];
        Collect(from, collected);
        for (int x = 0; x < side; ++x) Write(collected[x * stride], tile + (y * width + x) * kStrip + column);
      }
    }
    outputs_.Finish(tile, offsets, height * width, strip);
  }

  const Convolution& c_;
  const Outputs outputs_;
  const int64_t channels_, down_, across_, most_tiles_, input_plane_, sum_plane_;
  const Tasks tasks_;
};
