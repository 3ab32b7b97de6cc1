// A convolution of each channel by itself, a few pixels of a line at a time.

class Depthwise : public Step {
 public:
  Depthwise(const Operation& operation, int64_t threads)
      : Step(operation),
        channels_(op_.output.shape[kChannel]),
        row_floats_(RoundUp(std::min(channels_, kMostChannels), kLanes)),
        lines_(op_.output.shape[kImage] * op_.output.shape[kY]),
        shares_(op_.dilation[1] == 1 && op_.stride[1] <= 2 && (op_.window[1] == 3 || op_.window[1] == 5 || op_.window[1] == 7)),
        zeros_(channels_) {
    tasks_ = std::min(lines_, threads * kTasksPerThread);
    scratch_floats_ = kSumFloats + op_.window[0] * op_.window[1] * kPixels * sizeof(float*) / sizeof(float);
  }

  void Run(int64_t task, Regions regions, float* scratch) const override { RunLines(Part(task, tasks_, lines_), regions, scratch); }

  void RunLines(Range lines, Regions regions, float* sums) const override {
    const Outputs outputs(op_, regions);
    const float** const sources = reinterpret_cast<const float**>(sums + kSumFloats);
    const int64_t width = op_.output.shape[kX], most_blocks = kMostChannels * kBatch / row_floats_;
    const int64_t inside_end = std::min(width, (op_.input.shape[kX] - 1 - (op_.window[1] - 1) * op_.dilation[1] + op_.padding[1] + op_.stride[1]) / op_.stride[1]);
    const bool can_finish = op_.activation.function == Function::kIdentity && op_.residual.region < 0 && channels_ % kLanes == 0;
    const Slider slide = SliderFor<true>(), slide_last = SliderFor<false>();
    Pass pass{sources, {}, 0, Start(op_.other, regions), Start(op_.bias, regions), nullptr, 0, nullptr};
    Pixel at = Pixel::At(lines.first, op_.output.shape[kY], 1);
    for (int64_t left = lines.size() * width, count = 0; left > 0; left -= count, at.Advance(op_.output.shape[kY], width, count)) {
      // Blocks with no padding beside them are alike but for a shift.
      pass.blocks = at.x * op_.stride[1] < op_.padding[1] ? 1 : std::clamp<int64_t>((inside_end - at.x) / kPixels, 1, most_blocks);
      count = std::min(pass.blocks * kPixels, width - at.x);
      pass.taps = Locate(Start(op_.input, regions), at, sources);
      const bool finishes = can_finish && count >= kPixels;
      pass.step = finishes ? op_.output.strides[kX] : row_floats_, pass.bounds = finishes ? op_.bounds : nullptr;
      for (int64_t first = 0; first < channels_; first += kMostChannels) {
        const int64_t columns = std::min(kMostChannels, channels_ - first), whole = columns / kLanes * kLanes;
        const Destination to = outputs.Locate(at, first);
        pass.sums = finishes ? to.output : sums;
        (this->*slide)(pass, {first, first + whole});
        if (finishes) continue;
        pass.sums += whole;
        if (whole < columns) (this->*slide_last)(pass, {first + whole, first + columns});
        Activate(op_.activation, sums, count * row_floats_);
        outputs.Write(sums, row_floats_, to, count, columns);
      }
    }
  }

 private:
  static constexpr int kPixels = 7;
  static constexpr int64_t kMostChannels = 128, kBatch = 2, kSumFloats = RoundUp(kBatch * kPixels * kMostChannels + kBundleFloats, kLineFloats);

  struct Pass {
    const float* const* sources;
    Range taps;
    int64_t blocks;
    const float *weights, *bias;
    float* sums;
    int64_t step;
    const float* bounds;  // If it has these, the sums are final.
  };
  using Slider = void (Depthwise::*)(const Pass&, Range) const;

  template <bool kWhole>
  Slider SliderFor() const {
    if (!shares_) return &Depthwise::Slide<1, 1, kWhole>;
    const bool halves = op_.stride[1] == 2;
    if (op_.window[1] == 3) return halves ? &Depthwise::Slide<3, 2, kWhole> : &Depthwise::Slide<3, 1, kWhole>;
    if (op_.window[1] == 5) return halves ? &Depthwise::Slide<5, 2, kWhole> : &Depthwise::Slide<5, 1, kWhole>;
    return halves ? &Depthwise::Slide<7, 2, kWhole> : &Depthwise::Slide<7, 1, kWhole>;
  }

  // Lists a block's pixels under each line of the window, or else under each tap. Returns the taps whose lines are in the map.
  Range Locate(const float* input, const Pixel& at, const float** sources) const {
    const int64_t span = shares_ ? (kPixels - 1) * op_.stride[1] + op_.window[1] : kPixels, step = shares_ ? 1 : op_.stride[1];
    const int64_t column_step = op_.input.strides[kX];
    const uint64_t columns = op_.input.shape[kX];
    const float* const zeros = zeros_.start();
    Range lines{0, 0};
    for (int64_t i = 0; i < op_.window[0]; ++i) {
      const int64_t y = at.y * op_.stride[0] - op_.padding[0] + i * op_.dilation[0];
      if (y >= op_.input.shape[kY]) break;
      lines.end = i + 1;
      if (y < 0) {
        lines.first = i + 1;
        continue;
      }
      const float* const line = input + OffsetOf(op_.input, {at.image, y, 0});
      for (int64_t j = 0; j < (shares_ ? 1 : op_.window[1]); ++j) {
        int64_t x = at.x * op_.stride[1] - op_.padding[1] + j * op_.dilation[1];
        for (int64_t k = 0; k < span; ++k, x += step) *sources++ = uint64_t(x) < columns ? line + x * column_step : zeros;
      }
    }
    return {lines.first * op_.window[1], lines.end * op_.window[1]};
  }

  template <int kWindow, int kStride, bool kWhole>
  void Slide(const Pass& given, Range channels) const {
    constexpr int kSpan = (kPixels - 1) * kStride + kWindow;
    const Pass pass = given;
    const int64_t all_taps = op_.window[0] * op_.window[1], block_step = kPixels * op_.stride[1] * op_.input.strides[kX];
    for (int64_t block = 0; block < pass.blocks; ++block) {
      float* to = pass.sums + block * kPixels * pass.step;
      for (int64_t channel = channels.first; channel < channels.end; channel += kLanes, to += kLanes) {
        Floats sums[kPixels];
        SAMESIGHT_UNROLL
        for (int i = 0; i < kPixels; ++i) sums[i] = Load(pass.bias + channel);
        const float* const* line = pass.sources;
        const int64_t shift = block * block_step + channel;
        for (int64_t tap = pass.taps.first; tap < pass.taps.end; tap += kWindow, line += kSpan) {
          Floats factors[kWindow];
          SAMESIGHT_UNROLL
          for (int j = 0; j < kWindow; ++j) factors[j] = Load(pass.weights + channel * all_taps + (tap + j) * kLanes);
          SAMESIGHT_UNROLL
          for (int k = 0; k < kSpan; ++k) {
            const Floats values = Load(line[k] + shift, kWhole ? kLanes : channels.end - channel);
            SAMESIGHT_UNROLL
            for (int j = 0; j < kWindow; ++j) {
              if (k >= j && (k - j) % kStride == 0 && (k - j) / kStride < kPixels) sums[(k - j) / kStride] += values * factors[j];
            }
          }
        }
        if (pass.bounds) {
          SAMESIGHT_UNROLL
          for (int i = 0; i < kPixels; ++i) sums[i] = AtMost(AtLeast(sums[i], Splat(pass.bounds[0])), Splat(pass.bounds[1]));
        }
        SAMESIGHT_UNROLL
        for (int i = 0; i < kPixels; ++i) Store(sums[i], to + i * pass.step);
      }
    }
  }

  const int64_t channels_, row_floats_, lines_;
  // In the usual windows, neighbouring pixels share the values that are loaded.
  const bool shares_;
  const Zeros zeros_;
};
