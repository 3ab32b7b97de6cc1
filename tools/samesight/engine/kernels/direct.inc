// Any convolution or matrix product. Each tap of each pixel is a pointer into the input, so nothing is copied.

template <class Factors>
class Direct : public Step {
 public:
  Direct(const Operation& operation, int64_t threads)
      : Step(operation),
        taps_(op_.window[0] * op_.window[1]),
        channels_(op_.input.shape[kChannel]),
        outputs_(op_.output.shape[kChannel]),
        panel_(op_.other.shape[kChannel]),
        pixels_(op_.output.shape[kImage] * op_.output.shape[kY] * op_.output.shape[kX]),
        may_be_sparse_(op_.follows_relu && op_.bias.region >= 0 && op_.input.strides[kChannel] == 1 && channels_ >= 32 && outputs_ % kNarrowColumns == 0 && pixels_ >= 4 * kRows),
        grid_(GridFor(threads)),
        sparse_(MostRows(), taps_, channels_),
        writes_evenly_(IsEven(op_.output) && (op_.residual.region < 0 || IsEven(op_.residual))),
        reads_evenly_(IsPointwise() && IsEven(op_.input)),
        zeros_((channels_ - 1) * op_.input.strides[kChannel] + 1) {
    tasks_ = op_.output.shape[kGroup] * grid_.count();
    dense_floats_ = RoundUp(kSumFloats + MostStretches() * (sizeof(Stretch) + kRows * taps_ * sizeof(float*)) / sizeof(float), kLineFloats);
    scratch_floats_ = dense_floats_ + (may_be_sparse_ ? SparseSumFloats() + sparse_.floats() : 0);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      taps_at_.push_back(tap / op_.window[1] * op_.dilation[0] * op_.input.strides[kY] + tap % op_.window[1] * op_.dilation[1] * op_.input.strides[kX]);
      for (int64_t channel = 0; channel < channels_ && IsThin(); ++channel) values_at_.push_back(taps_at_.back() + channel * op_.input.strides[kChannel]);
    }
  }

  void Run(int64_t task, Regions regions, float* scratch) const override { RunCell(task / grid_.count(), grid_[task % grid_.count()], regions, scratch); }

  void RunLines(Range lines, Regions regions, float* scratch) const override {
    const int64_t first = lines.first * op_.output.shape[kX], count = lines.size() * op_.output.shape[kX];
    const int64_t blocks = CeilDiv(CeilDiv(count, kRows), MostRows() / kRows);
    for (int64_t block = 0; block < blocks; ++block) {
      const Range rows = Part(block, blocks, count, kRows);
      RunCell(0, {{first + rows.first, first + rows.end}, {0, CeilDiv(outputs_, panel_)}}, regions, scratch);
    }
  }

 private:
  // Pixels whose outputs are evenly spaced. Inside, where no tap is padding, they may be several tiles.
  struct Stretch {
    const float* const* rows;
    int64_t shift, pixels;
    Destination destination;
    bool is_inside;
  };

  // Activations take longer to start than to go on, so they take up to this many rows.
  static constexpr int64_t kBatch = 8 * kRows;
  static constexpr int64_t kSumFloats = RoundUp(kBatch * kWidestPanel + kBundleFloats, kLineFloats);
  // The share of a pair's values other than zero up to which passing over zeros pays, less the cost of finding them for each output.
  static constexpr float kMostDensity = 0.88f, kCompressionCost = 8;
  static constexpr int64_t kUncachedFloats = 256 * 1024;
  // A block's inputs are read once for each panel, from the second-level cache.
  static constexpr int64_t kBlockFloats = 48 * 1024, kMostRows = 16 * kRows;

  // Whether each pixel is as far from the one before it, across lines and images too.
  static bool IsEven(const Tensor& maps) {
    const int64_t line = maps.shape[kX] * maps.strides[kX];
    return (maps.shape[kY] == 1 || maps.strides[kY] == line) && (maps.shape[kImage] == 1 || maps.strides[kImage] == maps.shape[kY] * line);
  }

  bool IsPointwise() const {
    const auto keeps = [&](int axis) { return op_.stride[axis] == 1 && !op_.padding[axis] && op_.input.shape[kY + axis] == op_.output.shape[kY + axis]; };
    return taps_ == 1 && keeps(0) && keeps(1);
  }

  bool IsThin() const { return channels_ <= 4; }

  int64_t MostRows() const {
    if (may_be_sparse_) return kMostRows;
    const int64_t floats = channels_ * std::min(taps_, op_.stride[0] * op_.stride[1] * 2);
    return std::clamp<int64_t>(kBlockFloats / floats / kRows, 9, kMostRows / kRows) * kRows;
  }

  // Tasks that share sparse rows each compress them, so those are few.
  Grid GridFor(int64_t threads) const {
    const int64_t panels = CeilDiv(outputs_, panel_), wanted = CeilDiv(threads * (may_be_sparse_ ? 1 : kTasksPerThread), op_.output.shape[kGroup]);
    const bool weights_are_larger = outputs_ * taps_ > 2 * pixels_;
    if (!may_be_sparse_) return Grid(pixels_, panels, MostRows(), 4 * kRows, wanted, weights_are_larger);
    const int64_t blocks = CeilDiv(pixels_, MostRows());
    return Grid(pixels_, panels, MostRows(), 8 * kRows, weights_are_larger ? blocks * wanted : RoundUp(blocks, wanted), weights_are_larger, kNarrowColumns / panel_);
  }

  int64_t SparseSumFloats() const { return RoundUp(MostRows() * kWideColumns + kBundleFloats, kLineFloats); }

  int64_t MostStretches() const { return MostRows() / kRows + (writes_evenly_ ? 0 : MostRows() / op_.output.shape[kX] + 2); }

  void RunCell(int64_t group, const Grid::Cell& cell, Regions regions, float* sums) const {
    const Outputs outputs(op_, regions, group);
    Stretch* const stretches = reinterpret_cast<Stretch*>(sums + kSumFloats);
    const Stretch* const end = Locate(cell.rows, Start(op_.input, regions) + group * op_.input.strides[kGroup], outputs, stretches);

    const float *const weights = Start(op_.other, regions) + group * op_.other.strides[kImage], *const bias = Start(op_.bias, regions);
    const int64_t panel_floats = taps_ * channels_ * panel_;
    if (may_be_sparse_ && IsSparse(*stretches, end[-1])) return RunSparse(stretches, end, cell, outputs, weights, bias + group * op_.bias.strides[kX], sums + dense_floats_);
    const bool is_bounded = op_.bounds[0] > -kInfinity || op_.bounds[1] < kInfinity;
    Product product{};
    product.taps = taps_, product.depth = channels_, product.step = op_.input.strides[kChannel], product.offsets = values_at_.data();
    product.shift_step = kRows * op_.stride[1] * op_.input.strides[kX], product.panel = panel_, product.ahead_step = AheadStep(cell.rows.size(), panel_);
    product.residual_step = op_.residual.strides[kX];
    // Where it is added, a residual is what the cache is likelier to lack.
    product.expected_step = op_.residual.region < 0 ? op_.output.strides[kX] : product.residual_step;
    Streams streams = StreamsAfter(*stretches, cell, cell.panels.size() * CeilDiv(cell.rows.size(), kRows));
    product.streams = streams.empty() ? nullptr : &streams;
    const Walk walk = product.step == 1 ? Walk::kDense : Walk::kStrided;
    for (int64_t panel = cell.panels.first; panel < cell.panels.end; ++panel) {
      const int64_t first = panel * panel_, columns = std::min(panel_, outputs_ - first);
      product.weights = weights + panel * panel_floats;
      product.ahead = reinterpret_cast<uintptr_t>(product.weights + panel_floats);
      if (bias) product.bias = bias + group * op_.bias.strides[kX] + first;
      for (const Stretch* stretch = stretches; stretch < end; ++stretch) {
        const Destination to = outputs.Beyond(stretch->destination, 0, first);
        const bool finishes = op_.activation.function == Function::kIdentity && columns % kLanes == 0 && stretch->pixels >= kRows;
        product.rows = stretch->rows, product.shift = stretch->shift, product.tiles = CeilDiv(stretch->pixels, kRows);
        product.sums = finishes ? to.output : sums, product.sum_step = finishes ? op_.output.strides[kX] : panel_;
        product.residual = finishes ? to.residual : nullptr, product.bounds = finishes && is_bounded ? op_.bounds : nullptr;
        product.expected = to.residual ? to.residual : op_.feeds_next ? nullptr : to.output;
        MultiplierFor<Factors>(stretch->pixels, columns, panel_, stretch->is_inside && IsThin() ? Walk::kListed : walk)(product);
        if (finishes) continue;
        Activate(op_.activation, sums, stretch->pixels * panel_);
        outputs.Write(sums, panel_, to, stretch->pixels, columns);
      }
    }
  }

  // Large maps come from memory, which is quick only in order. The next task's rows most likely follow these.
  Streams StreamsAfter(const Stretch& first, const Grid::Cell& cell, int64_t turns) const {
    Streams streams;
    const auto add = [&](const float* start, const Tensor& maps) {
      const int64_t floats = cell.rows.size() * maps.strides[kX], channels = maps.shape[kChannel];
      if (pixels_ * channels > kUncachedFloats && maps.strides[kX] == channels) streams.Add(start, floats, floats, turns);
    };
    if (reads_evenly_) add(first.rows[0], op_.input);
    if (!op_.feeds_next) add(first.destination.output, op_.output);
    add(first.destination.residual, op_.residual);
    return streams;
  }

  SAMESIGHT_INLINE Taps RowIn(const Stretch& stretch, int64_t row) const {
    return {stretch.rows + row % kRows, stretch.shift + row / kRows * kRows * op_.stride[1] * op_.input.strides[kX]};
  }

  // By the first and the last pair of rows.
  bool IsSparse(const Stretch& first, const Stretch& last) const {
    int32_t kept = 0;
    for (const auto& [stretch, row] : {std::pair{&first, int64_t{0}}, std::pair{&last, std::max<int64_t>(last.pixels - 2, 0)}}) {
      const float *const upper = RowIn(*stretch, row)[taps_ / 2], *const lower = RowIn(*stretch, std::min(row + 1, stretch->pixels - 1))[taps_ / 2];
      for (int64_t i = 0; i < channels_; ++i) kept += EitherCounts<Factors>(upper + i, lower + i);
    }
    return kept <= 2 * channels_ * (kMostDensity - kCompressionCost / outputs_);
  }

  void RunSparse(const Stretch* stretches, const Stretch* end, const Grid::Cell& cell, const Outputs& outputs, const float* weights, const float* bias, float* sums) const {
    float* const lists = sums + SparseSumFloats();
    Taps taps[kMostRows];
    Destination destinations[kMostRows];
    int64_t rows = 0;
    for (const Stretch* stretch = stretches; stretch < end; ++stretch) {
      for (int64_t row = 0; row < stretch->pixels; ++row, ++rows) taps[rows] = RowIn(*stretch, row), destinations[rows] = outputs.Beyond(stretch->destination, row, 0);
    }
    // A row that is left over makes a pair with itself.
    if (rows % 2) taps[rows] = taps[rows - 1], destinations[rows] = destinations[rows - 1];
    const int64_t pairs = CeilDiv(rows, 2), last = cell.panels.end * panel_, groups = CeilDiv(cell.panels.size() * panel_, kWideColumns);
    for (int64_t pair = 0; pair < pairs; ++pair) sparse_.Add(lists, pair, taps + 2 * pair, taps + 2 * std::min(pair + 1, pairs - 1));
    Streams streams = StreamsAfter(*stretches, cell, groups * sparse_.blocks() * pairs);
    const bool finishes = op_.activation.function == Function::kIdentity;
    SparseProduct product{pairs, weights, bias, cell.panels.first * panel_, 0, sums, finishes ? destinations : nullptr, op_.bounds, &streams};
    for (; product.column < last; product.column += product.columns) {
      product.columns = SparseRows<Factors>::ColumnsOf(last - product.column);
      sparse_.Multiply(lists, product);
      if (finishes) continue;
      Activate(op_.activation, sums, rows * product.columns);
      const float* done = sums;
      for (const Stretch* stretch = stretches; stretch < end; done += stretch++->pixels * product.columns) {
        outputs.Write(done, product.columns, outputs.Beyond(stretch->destination, 0, product.column), stretch->pixels, product.columns);
      }
    }
  }

  // Returns the end of the stretches. Those inside share the first one's pointers.
  Stretch* Locate(Range block, const float* input, const Outputs& outputs, Stretch* stretch) const {
    const int64_t height = op_.output.shape[kY], width = op_.output.shape[kX], apart = op_.stride[1] * op_.input.strides[kX];
    const int64_t last_top = op_.input.shape[kY] - 1 - (op_.window[0] - 1) * op_.dilation[0], last_start = op_.input.shape[kX] - 1 - (op_.window[1] - 1) * op_.dilation[1];
    const int64_t inside_end = std::min(width, (last_start + op_.padding[1] + op_.stride[1]) / op_.stride[1]);
    const float **rows = reinterpret_cast<const float**>(stretch + MostStretches()), **shared = nullptr;
    int64_t shared_corner = 0;
    Pixel pixel = Pixel::At(block.first, height, width);
    for (int64_t left = block.size(); left > 0; pixel.Advance(height, width, stretch->pixels), left -= stretch++->pixels) {
      const Pixel source = Corner(pixel);
      const bool starts_inside = source.y >= 0 && source.x >= 0 && source.y <= last_top;
      const int64_t inside = std::min({left, kBatch, reads_evenly_ && writes_evenly_ ? left : starts_inside ? inside_end - pixel.x : 0}) / kRows * kRows;
      if (inside > 0) {
        const int64_t corner = OffsetOf(op_.input, source);
        if (!shared) {
          shared = rows, shared_corner = corner, rows += kRows * taps_;
          for (int64_t i = 0; i < kRows * taps_; ++i) shared[i] = input + (corner + taps_at_[i / kRows] + i % kRows * apart);
        }
        *stretch = {shared, corner - shared_corner, inside, outputs.Locate(pixel), true};
      } else {
        *stretch = {rows, 0, std::min<int64_t>({left, kRows, writes_evenly_ ? left : width - pixel.x}), outputs.Locate(pixel), false};
        PointAtTaps(input, pixel, stretch->pixels, rows);
        rows += kRows * taps_;
      }
    }
    return stretch;
  }

  // The input under a pixel's first tap.
  Pixel Corner(const Pixel& pixel) const { return {pixel.image, pixel.y * op_.stride[0] - op_.padding[0], pixel.x * op_.stride[1] - op_.padding[1]}; }

  void PointAtTaps(const float* input, Pixel pixel, int64_t count, const float** rows) const {
    const uint64_t lines = op_.input.shape[kY], columns = op_.input.shape[kX];
    for (int64_t row = 0; row < kRows; ++row) {
      const Pixel source = Corner(pixel);
      const int64_t corner = OffsetOf(op_.input, source);
      for (int64_t i = 0, tap = 0; i < op_.window[0]; ++i) {
        for (int64_t j = 0; j < op_.window[1]; ++j, ++tap) {
          const uint64_t y = source.y + i * op_.dilation[0], x = source.x + j * op_.dilation[1];
          rows[tap * kRows + row] = y < lines && x < columns ? input + (corner + taps_at_[tap]) : zeros_.start();
        }
      }
      // The last pixel fills the spare rows.
      if (row + 1 < count) pixel.Advance(op_.output.shape[kY], op_.output.shape[kX]);
    }
  }

  const int64_t taps_, channels_, outputs_, panel_, pixels_;
  const bool may_be_sparse_;
  const Grid grid_;
  const SparseRows<Factors> sparse_;
  const bool writes_evenly_, reads_evenly_;
  const Zeros zeros_;
  std::vector<int64_t> taps_at_, values_at_;
  int64_t dense_floats_;
};
