// A convolution as a matrix product, whose rows are the output pixels' windows, gathered a block at a time.

template <Type kType, Method kMethod>
class Direct {
 public:
  Direct(const Convolution& convolution, int64_t threads)
      : c_(convolution),
        outputs_(convolution),
        words_(Words(c_.filter)),
        chunk_(std::min(words_, RoundUp(CeilDiv(words_, CeilDiv(words_, kMostWords)), 8))),
        row_step_(RoundUp(chunk_, 16) + 16),
        pixels_(c_.batch * outputs_.height * outputs_.width),
        tasks_(pixels_, c_.filter.outputs, kMostRows, threads) {}

  int64_t count() const { return tasks_.count(); }

  int64_t scratch_words() const {
    return WindowWords() + kMostRows * (chunk_ < words_ ? RoundUp(c_.filter.outputs, kStrip) : kStrip);
  }

  void Run(int64_t index, float* windows) const {
    const Task task = tasks_[index];
    const int64_t padded_rows = RoundUp(task.rows, kRows);
    Pixel pixels[kMostRows];
    Offsets offsets[kMostRows];
    Pixel pixel = At(task.first_row);
    for (int64_t row = 0; row < task.rows; ++row) {
      pixels[row] = pixel;
      offsets[row] = outputs_.Locate(pixel);
      if (c_.gain) ChooseLevels(pixel, offsets[row]);
      if (++pixel.x == outputs_.width) pixel = At(task.first_row + row + 1);
    }
    float* const all_sums = windows + WindowWords();
#if DETECTORS_LANES == 8
    if (IsSparse(task, pixels)) return RunSparse(task, pixels, offsets, windows, all_sums);
#endif
    std::fill(windows + task.rows * row_step_, windows + padded_rows * row_step_, 0.f);
    Streams streams = StreamsAfter(task, CeilDiv(words_, chunk_) * padded_rows / kRows);
    for (int64_t first = 0; first < words_; first += chunk_) {
      const int64_t words = std::min(chunk_, words_ - first);
      const bool last = first + words == words_;
      for (int64_t row = 0; row < task.rows; ++row) {
        Gather(pixels[row], offsets[row], first * kPerWord, (first + words) * kPerWord, reinterpret_cast<Packed*>(windows + row * row_step_));
      }
      for (int64_t strip = task.first_strip; strip < task.end_strip; ++strip) {
        Ahead ahead[2] = {{NextWeights(task, strip, first), words * kStrip * 4, words * padded_rows / kRows}, {}};
        for (int64_t row = 0; row < task.rows; row += kRows) {
          const int64_t rows = std::min(kRows, task.rows - row);
          float* sums = all_sums + (chunk_ < words_ ? (strip * kMostRows + row) * kStrip : 0);
          streams.Step();
          if (last) outputs_.Expect(offsets + row, rows, strip);
          Multiply<kMethod>({windows + row * row_step_, row_step_, Weights(strip, first), words, sums, first > 0}, outputs_.Columns(strip), ahead);
          if (last) outputs_.Finish(sums, offsets + row, rows, strip);
        }
      }
    }
  }

 private:
  // A block of windows and two strips of weights stay in the second-level cache.
  static constexpr int64_t kMostRows = 96, kMostWords = 512;
  static constexpr int64_t kPerWord = PerWord(kMethod);
  using Packed = std::conditional_t<kPerWord == 1, float, std::conditional_t<kPerWord == 2, uint16_t, uint8_t>>;

  // With room for them as sparse rows.
  int64_t WindowWords() const { return kMostRows * (RoundUp(chunk_, 96) * 3 / 2 + 32); }

  // turns: for each strip.
  Streams StreamsAfter(const Task& task, int64_t turns) const {
    Streams streams;
    const Filter& filter = c_.filter;
    const auto add = [&](const void* map, int64_t pixel_bytes) {
      // More would push this task's own memory out of the second-level cache.
      if (!map || task.rows * pixel_bytes > 200 * 1024 || task.first_row + 2 * task.rows > pixels_) return;
      streams.Add(static_cast<const char*>(map) + (task.first_row + task.rows) * pixel_bytes, task.rows * pixel_bytes, turns * (task.end_strip - task.first_strip));
    };
    if (filter.size == 1 && filter.stride == 1 && !filter.padding) add(c_.input, filter.channels * BytesOf(kType));
    add(c_.output, filter.outputs * BytesOf(c_.output_type));
    if (!c_.residual_shift) add(c_.residual, filter.outputs * BytesOf(c_.output_type));
    return streams;
  }

#if DETECTORS_LANES == 8
  static constexpr int64_t kBundle = SparseRows::kBundle, kWindowStep = kMostWords + 2 * kLanes;

  // By the first words of the bundle in the middle.
  bool IsSparse(const Task& task, const Pixel* pixels) const {
    if (kType != Type::kFloat32 || c_.gain || c_.filter.channels % kLanes || c_.filter.outputs % kStrip) return false;
    alignas(kLine) float windows[kBundle * kWindowStep];
    GatherBundle(task, pixels, task.rows / 2 / kBundle, 0, chunk_, windows);
    int32_t kept = 0;
    for (int64_t word = 0; word < chunk_; ++word) {
      bool any = false;
      for (int64_t row = 0; row < kBundle; ++row) any |= windows[row * kWindowStep + word] != 0;
      kept += any;
    }
    // Finding the zeros costs as much as ten outputs' products.
    return kept <= chunk_ * (SparseRows::kMostDensity - 10.f / c_.filter.outputs);
  }

  // The task's last row fills the spare ones.
  DETECTORS_INLINE void GatherBundle(const Task& task, const Pixel* pixels, int64_t bundle, int64_t first, int64_t words, float* windows) const {
    for (int64_t row = 0; row < kBundle; ++row) {
      Gather(pixels[std::min(bundle * kBundle + row, task.rows - 1)], {}, first, first + words, windows + row * kWindowStep);
    }
  }

  void RunSparse(const Task& task, const Pixel* pixels, const Offsets* offsets, float* lists, float* all_sums) const {
    alignas(kLine) float windows[kBundle * kWindowStep];
    const int64_t bundles = CeilDiv(task.rows, kBundle);
    Streams streams = StreamsAfter(task, CeilDiv(words_, chunk_) * CeilDiv(chunk_, SparseRows::kBlock) * bundles);
    for (int64_t first = 0; first < words_; first += chunk_) {
      const int64_t words = std::min(chunk_, words_ - first);
      const bool last = first + words == words_;
      const SparseRows rows(lists, bundles, words);
      for (int64_t bundle = 0; bundle < bundles; ++bundle) {
        GatherBundle(task, pixels, bundle, first, words, windows);
        rows.Add(bundle, windows, kWindowStep);
      }
      for (int64_t strip = task.first_strip; strip < task.end_strip; ++strip) {
        float* const sums = all_sums + (chunk_ < words_ ? strip * kMostRows * kStrip : 0);
        rows.Multiply(Weights(strip, first), NextWeights(task, strip, first), sums, first > 0, streams);
        for (int64_t row = 0; last && row < task.rows; row += kRows) {
          outputs_.Expect(offsets + row + kRows, std::min(kRows, task.rows - row - kRows), strip);
          outputs_.Finish(sums + row * kStrip, offsets + row, std::min(kRows, task.rows - row), strip);
        }
      }
    }
  }
#endif

  const float* NextWeights(const Task& task, int64_t strip, int64_t word) const {
    return strip + 1 < task.end_strip ? Weights(strip + 1, word) : Weights(task.first_strip, word + chunk_ < words_ ? word + chunk_ : 0);
  }

  Pixel At(int64_t row) const {
    return {row / outputs_.width / outputs_.height, row / outputs_.width % outputs_.height, row % outputs_.width};
  }

  const float* Weights(int64_t strip, int64_t word) const {
    return static_cast<const float*>(c_.weights) + (strip * words_ + word) * kStrip;
  }

  // Each line of a pixel's window is padding, a run of the input, and padding. This visits the runs' parts between
  // the window's elements `begin` and `end`, with their place in the window and their length.
  template <typename Visit>
  DETECTORS_INLINE void ForRuns(Pixel pixel, int64_t begin, int64_t end, Visit&& visit) const {
    const Filter& filter = c_.filter;
    const int64_t line = filter.size * filter.channels;
    const int64_t top = pixel.y * filter.stride - filter.padding, left = pixel.x * filter.stride - filter.padding;
    const int64_t skipped = std::max<int64_t>(-left, 0) * filter.channels;
    const int64_t reached = std::min(filter.size, c_.width - left) * filter.channels;
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + filter.size, c_.height); ++y) {
      const int64_t start = (y - top) * line, from = std::max(start + skipped, begin), to = std::min(start + reached, end);
      const int64_t offset = ((pixel.image * c_.height + y) * c_.width + left) * filter.channels + from - start;
      if (from < to) visit(static_cast<const Element<kType>*>(c_.input) + offset, from, to - from);
    }
  }

  // Most windows span a small part of the layer's range, and one that exceeds it must not be clipped.
  struct Range {
    const float* gain;
    Floats low{}, high{};

    DETECTORS_INLINE void operator()(const Element<kType>* run, int64_t place, int64_t count) {
      for (int64_t at = 0; at < count; at += kLanes) {
        const Floats values = Load<kType>(run + at, count - at) * Load<Type::kFloat32>(gain + place + at, count - at);
        low = values < low ? values : low, high = values > high ? values : high;
      }
    }
  };

  DETECTORS_INLINE void ChooseLevels(Pixel pixel, Offsets& levels) const {
    Range range{c_.gain};
    ForRuns(pixel, 0, Depth(c_.filter), range);
    float low = 0, high = 1e-30f;
    for (int lane = 0; lane < kLanes; ++lane) low = std::min(low, range.low[lane]), high = std::max(high, range.high[lane]);
    levels.step = (high - low) / 255;
    levels.zero = std::isfinite(low) ? int(0.5f - low / levels.step) : 0;
  }

  struct Gatherer {
    const Direct& direct;
    const Offsets& levels;
    Packed* window;
    int64_t begin, done;

    DETECTORS_INLINE void PadTo(int64_t place) { std::fill(window + (done - begin), window + (place - begin), Packed(levels.zero)); }

    DETECTORS_INLINE void operator()(const Element<kType>* run, int64_t place, int64_t count) {
      PadTo(place);
      direct.Convert(run, place, count, levels, window + (place - begin));
      done = place + count;
    }
  };

  DETECTORS_INLINE void Gather(Pixel pixel, const Offsets& levels, int64_t begin, int64_t end, Packed* window) const {
    Gatherer gatherer{*this, levels, window, begin, begin};
    ForRuns(pixel, begin, end, gatherer);
    gatherer.PadTo(end);
  }

  // It may write a vector past `count`, where the next run goes or the row has room to spare.
  DETECTORS_INLINE void Convert(const Element<kType>* from, int64_t place, int64_t count, const Offsets& levels, Packed* to) const {
    const float *gain = c_.gain, stretch = gain ? 1 / levels.step : 1, zero = levels.zero;
    for (int64_t next = 0; next < count; next += kLanes) {
      // A last part overlaps the vector before it, which is quicker than a partial load.
      const int64_t at = std::max<int64_t>(std::min(next, count - kLanes), 0), left = count - at;
      Floats values = Load<kType>(from + at, left);
      if (gain) {
        values = values * Load<Type::kFloat32>(gain + place + at, left) * stretch + zero;
        values = values > 0 ? values : 0;
        const Ints whole = __builtin_convertvector((values < 255 ? values : 255) + 0.5f, Ints);
        if constexpr (kMethod == Method::kBytes) Write(ToBytes(whole), to + at);
        if constexpr (kMethod == Method::kFloat) Write(__builtin_convertvector(whole, Floats), to + at);
      } else if constexpr (kMethod == Method::kFloat) {
        Write(values, to + at);
      } else if constexpr (kMethod == Method::kBfloat16) {
        if (kType == Type::kBfloat16 && left >= kLanes) {
          Write(Read<Halves>(from + at), to + at);
        } else {
          Store<Type::kBfloat16>(values, to + at);
        }
      }
    }
  }

  const Convolution& c_;
  const Outputs outputs_;
  const int64_t words_, chunk_, row_step_, pixels_;
  const Tasks tasks_;
};
