// A 3x3 convolution by Winograd's method. A 4x4 tile takes 36 products for 144, and a 2x2 tile 16 for 36.

// The larger tile's points are 0, these with either sign, and infinity. They round less than 1 and 2. packing.py has them too.
constexpr float kNear = 0.625f, kFar = 1.5f;

// Each row is the polynomial that is zero at all the points but its own.
SAMESIGHT_INLINE void Spread(const Floats (&d)[6], Floats (&v)[6]) {
  constexpr float kA = kNear * kNear, kB = kFar * kFar;
  const Floats near_even = d[4] - kB * d[2], near_odd = d[3] - kB * d[1], far_even = d[4] - kA * d[2], far_odd = d[3] - kA * d[1];
  v[0] = near_even - kA * (d[2] - kB * d[0]);
  v[1] = near_even + kNear * near_odd, v[2] = near_even - kNear * near_odd;
  v[3] = far_even + kFar * far_odd, v[4] = far_even - kFar * far_odd;
  v[5] = d[5] - kB * d[3] - kA * near_odd;
}

SAMESIGHT_INLINE void Spread(const Floats (&d)[4], Floats (&v)[4]) { v[0] = d[2] - d[0], v[1] = d[2] + d[1], v[2] = d[2] - d[1], v[3] = d[3] - d[1]; }

// Each row is a power of the points.
SAMESIGHT_INLINE void Collect(const Floats (&m)[6], Floats (&y)[4]) {
  const Floats near_sum = m[1] + m[2], near_difference = m[1] - m[2], far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  y[0] = m[0] + near_sum + far_sum;
  y[1] = kNear * near_difference + kFar * far_difference;
  y[2] = kNear * kNear * near_sum + kFar * kFar * far_sum;
  y[3] = m[5] + kNear * kNear * kNear * near_difference + kFar * kFar * kFar * far_difference;
}

SAMESIGHT_INLINE void Collect(const Floats (&m)[4], Floats (&y)[2]) { y[0] = m[0] + m[1] + m[2], y[1] = m[1] - m[2] + m[3]; }

template <int kTile>
class Winograd : public Step {
 public:
  Winograd(const Operation& operation, int64_t threads)
      : Step(operation),
        channels_(op_.input.shape[kChannel]),
        row_floats_(RoundUp(channels_, kLanes)),
        outputs_(op_.output.shape[kChannel]),
        panel_(op_.other.shape[kChannel]),
        down_(CeilDiv(op_.output.shape[kY], kTile)),
        across_(CeilDiv(op_.output.shape[kX], kTile)),
        grid_(GridFor(threads)),
        // One line more keeps the planes out of each other's cache sets.
        input_plane_(RoundUp(grid_.most_rows() * row_floats_, 2 * kLineFloats) + kLineFloats),
        sum_plane_(RoundUp(grid_.most_rows() * panel_, 2 * kLineFloats) + kLineFloats),
        zeros_(channels_) {
    tasks_ = grid_.count();
    scratch_floats_ = kPlanes * (input_plane_ + sum_plane_) + kTileFloats;
  }

  void Run(int64_t task, Regions regions, float* inputs) const override {
    const Grid::Cell cell = grid_[task];
    const int64_t count = cell.rows.size(), plane_floats = channels_ * panel_;
    float *const sums = inputs + kPlanes * input_plane_, *const tile = sums + kPlanes * sum_plane_;
    const Outputs outputs(op_, regions);
    Pixel at = Pixel::At(cell.rows.first, down_, across_);
    for (int64_t i = 0; i < count; ++i, at.Advance(down_, across_)) TransformPatch(Start(op_.input, regions), at, inputs + i * row_floats_);

    const float* rows[kRows];
    for (int i = 0; i < kRows; ++i) rows[i] = inputs + i * row_floats_;
    Product product{};
    product.rows = rows, product.taps = product.step = 1, product.depth = channels_, product.shift_step = kRows * row_floats_;
    product.panel = product.sum_step = panel_, product.ahead_step = AheadStep(count, panel_);
    for (int64_t panel = cell.panels.first; panel < cell.panels.end; ++panel) {
      const int64_t first = panel * panel_, columns = std::min(panel_, outputs_ - first);
      const int64_t even = count / kRows * kRows;
      for (int plane = 0; plane < kPlanes; ++plane) {
        product.weights = Start(op_.other, regions) + (panel * kPlanes + plane) * plane_floats;
        product.ahead = reinterpret_cast<uintptr_t>(product.weights + plane_floats);
        for (const Range part : {Range{0, even}, Range{even, count}}) {
          product.shift = plane * input_plane_ + part.first * row_floats_, product.tiles = CeilDiv(part.size(), kRows);
          product.sums = sums + plane * sum_plane_ + part.first * panel_;
          if (product.tiles) MultiplierFor<Singles>(part.size(), columns, panel_, Walk::kDense)(product);
        }
      }
      at = Pixel::At(cell.rows.first, down_, across_);
      for (int64_t i = 0; i < count; ++i, at.Advance(down_, across_)) {
        const Destination corner = outputs.Locate({at.image, at.y * kTile, at.x * kTile}, first);
        const int64_t height = Height(at), width = Width(at);
        for (int64_t y = 0; y < height; ++y) outputs.Expect(outputs.Beyond(corner, y, 0, kY), width, columns);
        TransformTile(sums + i * panel_, Start(op_.bias, regions) + first, columns, tile);
        Activate(op_.activation, tile, height * kTile * panel_);
        for (int64_t y = 0; y < height; ++y) outputs.Write(tile + y * kTile * panel_, panel_, outputs.Beyond(corner, y, 0, kY), width, columns);
      }
    }
  }

 private:
  static constexpr int kPatch = kTile + 2, kPlanes = kPatch * kPatch, kPixels = kTile * kTile;
  static constexpr int64_t kTileFloats = RoundUp(kPixels * kWidestPanel + kBundleFloats, kLineFloats);

  // Every block reads all the weights, so the more of those there are, the more tiles should share them. Tasks that
  // share a block each transform its inputs, so there are no more than the threads need.
  Grid GridFor(int64_t threads) const {
    const int64_t tiles = op_.output.shape[kImage] * down_ * across_;
    const int64_t most = channels_ <= 32 ? 2 * kRows : channels_ <= 64 ? 3 * kRows : 9 * kRows;
    return Grid(tiles, CeilDiv(outputs_, panel_), most, most, RoundUp(CeilDiv(tiles, most), threads) > 4 * threads ? 1 : RoundUp(CeilDiv(tiles, most), threads), false);
  }

  int64_t Height(const Pixel& tile) const { return std::min<int64_t>(kTile, op_.output.shape[kY] - tile.y * kTile); }
  int64_t Width(const Pixel& tile) const { return std::min<int64_t>(kTile, op_.output.shape[kX] - tile.x * kTile); }

  void TransformPatch(const float* input, const Pixel& tile, float* to) const {
    const float* patch[kPatch][kPatch];
    const int64_t top = tile.y * kTile - op_.padding[0], left = tile.x * kTile - op_.padding[1], corner = OffsetOf(op_.input, {tile.image, top, left});
    const uint64_t lines = op_.input.shape[kY], columns = op_.input.shape[kX];
    const int64_t line_step = op_.input.strides[kY], column_step = op_.input.strides[kX];
    for (int y = 0; y < kPatch; ++y) {
      for (int x = 0; x < kPatch; ++x) {
        const bool inside = uint64_t(top + y) < lines && uint64_t(left + x) < columns;
        patch[y][x] = inside ? input + (corner + y * line_step + x * column_step) : zeros_.start();
      }
    }
    int64_t channel = 0;
    for (; channel + kLanes <= channels_; channel += kLanes) TransformChannels<true>(patch, channel, to + channel);
    if (channel < channels_) TransformChannels<false>(patch, channel, to + channel);
  }

  template <bool kWhole>
  SAMESIGHT_INLINE void TransformChannels(const float* const (&patch)[kPatch][kPatch], int64_t channel, float* to) const {
    const int64_t plane = input_plane_, next_patch = kTile * op_.input.strides[kX];
    Floats lines[kPatch][kPatch], from[kPatch], spread[kPatch];
#pragma GCC unroll 1
    for (int y = 0; y < kPatch; ++y) {
      SAMESIGHT_UNROLL
      for (int x = 0; x < kPatch; ++x) {
        from[x] = Load(patch[y][x] + channel, kWhole ? kLanes : channels_ - channel);
        if (x >= 2) Prefetch(patch[y][x] + channel, next_patch);
      }
      Spread(from, lines[y]);
    }
#pragma GCC unroll 1
    for (int x = 0; x < kPatch; ++x) {
      SAMESIGHT_UNROLL
      for (int y = 0; y < kPatch; ++y) from[y] = lines[y][x];
      Spread(from, spread);
      SAMESIGHT_UNROLL
      for (int y = 0; y < kPatch; ++y) Store(spread[y], to + (y * kPatch + x) * plane);
    }
  }

  void TransformTile(const float* sums, const float* bias, int64_t columns, float* tile) const {
    const int64_t plane = sum_plane_, panel = panel_;
    for (int64_t column = 0; column < columns; column += kLanes) {
      Floats lines[kPatch][kTile], from[kPatch], collected[kTile];
#pragma GCC unroll 1
      for (int x = 0; x < kPatch; ++x) {
        SAMESIGHT_UNROLL
        for (int y = 0; y < kPatch; ++y) from[y] = Load(sums + (y * kPatch + x) * plane + column);
        Collect(from, lines[x]);
      }
      const Floats shift = Load(bias + column);
#pragma GCC unroll 1
      for (int y = 0; y < kTile; ++y) {
        SAMESIGHT_UNROLL
        for (int x = 0; x < kPatch; ++x) from[x] = lines[x][y];
        Collect(from, collected);
        SAMESIGHT_UNROLL
        for (int x = 0; x < kTile; ++x) Store(collected[x] + shift, tile + (y * kTile + x) * panel + column);
      }
    }
  }

  const int64_t channels_, row_floats_, outputs_, panel_, down_, across_;
  const Grid grid_;
  const int64_t input_plane_, sum_plane_;
  const Zeros zeros_;
};
