// RoIAlign over several levels. A bin's bilinear samples form a grid, so their mean is a weighted sum of pixels
// whose weights are a row's times a column's. That reads each pixel once, and not once for each sample.

template <Type kType>
class Pooler {
 public:
  explicit Pooler(const Pooling& pooling) : p_(pooling) {
    for (int64_t i = 0; i < p_.level_count; ++i) longest_ = std::max(longest_, std::max(p_.levels[i].height, p_.levels[i].width));
  }

  int64_t count() const { return CeilDiv(p_.rois, kRoisInTask); }
  int64_t scratch_words() const { return 2 * p_.size * Stride(); }

  void Run(int64_t index, float* scratch) const {
    for (int64_t roi = index * kRoisInTask; roi < std::min(p_.rois, (index + 1) * kRoisInTask); ++roi) Pool(roi, scratch);
  }

 private:
  static constexpr int64_t kRoisInTask = 4;
  // A box of more of a level's pixels than this is no box, and gives zeros.
  static constexpr float kLargest = 1 << 20;

  // Along one axis, the pixels that a bin covers. Their weights follow it in memory.
  struct Span {
    int32_t first, count;
  };

  int64_t Stride() const { return longest_ + 2; }

  void Weigh(float low, float high, float scale, int64_t length, float* spans) const {
    const float offset = p_.aligned ? 0.5f : 0.f, start = low * scale - offset;
    float extent = high * scale - offset - start;
    if (!p_.aligned) extent = std::max(extent, 1.f);
    const float step = extent / p_.size;
    const bool sane = std::abs(start) < kLargest && extent >= 0 && extent < kLargest;
    const int64_t samples = !sane ? 0 : p_.sampling_ratio > 0 ? p_.sampling_ratio : static_cast<int64_t>(std::ceil(step));
    for (int64_t bin = 0; bin < p_.size; ++bin, spans += Stride()) {
      Span span = {0, 0};
      float* weights = spans + 2;
      for (int64_t sample = 0; sample < samples; ++sample) {
        float at = start + bin * step + (sample + 0.5f) * step / samples;
        if (at < -1 || at > length) continue;
        at = std::min(std::max(at, 0.f), static_cast<float>(length - 1));
        const int32_t before = static_cast<int32_t>(at), after = std::min<int32_t>(before + 1, length - 1);
        if (!span.count) span.first = before;
        while (span.first + span.count <= after) weights[span.count++] = 0;
        weights[before - span.first] += (1 - (at - before)) / samples;
        weights[after - span.first] += (at - before) / samples;
      }
      Write(span, spans);
    }
  }

  void Pool(int64_t roi, float* rows) const {
    const int64_t image = p_.places[2 * roi], index = p_.places[2 * roi + 1], channels = p_.channels;
    auto* output = static_cast<Element<kType>*>(p_.output) + roi * p_.size * p_.size * channels;
    if (image < 0 || image >= p_.batch || index < 0 || index >= p_.level_count) {
      std::fill(output, output + p_.size * p_.size * channels, 0);
      return;
    }
    const Level& level = p_.levels[index];
    const float* box = p_.boxes + 4 * roi;
    float* columns = rows + p_.size * Stride();
    Weigh(box[1], box[3], static_cast<float>(level.scale), level.height, rows);
    Weigh(box[0], box[2], static_cast<float>(level.scale), level.width, columns);
    const auto* features = static_cast<const Element<kType>*>(level.features) + image * level.height * level.width * channels;
    for (int64_t bin = 0; bin < p_.size * p_.size; ++bin, output += channels) {
      const float *down = rows + bin / p_.size * Stride(), *across = columns + bin % p_.size * Stride();
      int64_t channel = 0;
      for (; channel + 8 * kLanes <= channels; channel += 8 * kLanes) Sum<8>(features + channel, level.width, down, across, kLanes, output + channel);
      for (; channel < channels; channel += kLanes) Sum<1>(features + channel, level.width, down, across, channels - channel, output + channel);
    }
  }

  template <int kWidth>
  DETECTORS_INLINE void Sum(const Element<kType>* features, int64_t width, const float* down, const float* across, int64_t lanes, Element<kType>* output) const {
    const Span rows = Read<Span>(down), columns = Read<Span>(across);
    Floats sums[kWidth] = {};
    for (int64_t y = 0; y < rows.count; ++y) {
      const auto* pixel = features + ((rows.first + y) * width + columns.first) * p_.channels;
      for (int64_t x = 0; x < columns.count; ++x) {
        const float weight = down[2 + y] * across[2 + x];
        for (int i = 0; i < kWidth; ++i) sums[i] += weight * Load<kType>(pixel + x * p_.channels + i * kLanes, lanes);
      }
    }
    for (int i = 0; i < kWidth; ++i) Store<kType>(sums[i], output + i * kLanes, lanes);
  }

  const Pooling& p_;
  int64_t longest_ = 1;
};
