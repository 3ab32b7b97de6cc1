// Group norm with its residual and ReLU, in two passes over blocks of each image's pixels.

struct Moments {
  double count = 0, mean = 0, squares = 0;  // The last is of the distances from the mean.

  void Include(const Moments& other) {
    const double gap = other.mean - mean, share = other.count / (count + other.count);
    squares += other.squares + gap * gap * count * share;
    mean += gap * share, count += other.count;
  }
};

// moments: [image][block][group].
class NormBlocks {
 public:
  NormBlocks(const Normalisation& normalisation, Moments* moments) : n_(normalisation), moments_(moments) {}

  static int64_t InImage(const Normalisation& n) { return CeilDiv(n.height * n.width, kPixels); }

  int64_t count() const { return n_.batch * InImage(n_); }
  int64_t scratch_words() const { return 2 * n_.channels; }

  // Leaves each image's moments in its first block's place.
  void Merge() const {
    for (int64_t block = 0; block < count(); ++block) {
      const int64_t first = block - block % InImage(n_);
      for (int64_t group = 0; block != first && group < n_.groups; ++group) Of(first)[group].Include(Of(block)[group]);
    }
  }

 protected:
  // Few enough that floats can sum them.
  static constexpr int64_t kPixels = 128;

  Moments* Of(int64_t block) const { return moments_ + block * n_.groups; }
  int64_t First(int64_t block) const { return block / InImage(n_) * n_.height * n_.width + block % InImage(n_) * kPixels; }
  int64_t Length(int64_t block) const { return std::min(kPixels, n_.height * n_.width - block % InImage(n_) * kPixels); }

  const Normalisation& n_;
  Moments* const moments_;
};

class Measuring : public NormBlocks {
 public:
  using NormBlocks::NormBlocks;

  // The sums are of distances from the block's first pixel, so that a large mean does not drown the variance.
  void Run(int64_t block, float* sums) const {
    const int64_t channels = n_.channels, length = Length(block);
    const float* const origin = n_.input + First(block) * channels;
    float* const squares = sums + channels;
    std::fill(sums, squares + channels, 0.f);
    for (const float* pixel = origin; pixel < origin + length * channels; pixel += channels) {
      for (int64_t at = 0; at < channels; at += kLanes) {
        const Floats distance = Read<Floats>(pixel + at) - Read<Floats>(origin + at);
        Write(Read<Floats>(sums + at) + distance, sums + at);
        Write(Read<Floats>(squares + at) + distance * distance, squares + at);
      }
    }
    for (int64_t group = 0, at = 0; group < n_.groups; ++group) {
      for (const int64_t end = at + channels / n_.groups; at < end; ++at) {
        const double shift = double(sums[at]) / length;
        Of(block)[group].Include({double(length), origin[at] + shift, squares[at] - shift * sums[at]});
      }
    }
  }
};

template <Type kType>
class Normalising : public NormBlocks {
 public:
  using NormBlocks::NormBlocks;

  void Run(int64_t block, float* means) const {
    const int64_t channels = n_.channels, shift = n_.residual_shift;
    float* const gains = means + channels;
    for (int64_t group = 0, at = 0; group < n_.groups; ++group) {
      const Moments& own = Of(block - block % InImage(n_))[group];
      const float gain = 1 / std::sqrt(own.squares / own.count + n_.epsilon);
      for (const int64_t end = at + channels / n_.groups; at < end; ++at) means[at] = own.mean, gains[at] = gain * n_.weight[at];
    }
    const Floats least = Floats{} + (n_.relu ? 0 : -INFINITY);
    const float* const bias = n_.bias;
    for (int64_t pixel = First(block), end = pixel + Length(block); pixel < end; ++pixel) {
      // A coarse residual's images have an even height, so their rows can be counted through.
      const int64_t coarse = shift ? (pixel / n_.width >> shift) * (n_.width >> shift) + (pixel % n_.width >> shift) : pixel;
      const auto* const residual = n_.residual ? static_cast<const Element<kType>*>(n_.residual) + coarse * channels : nullptr;
      const float* const input = n_.input + pixel * channels;
      auto* const output = static_cast<Element<kType>*>(n_.output) + pixel * channels;
      for (int64_t at = 0; at < channels; at += kLanes) {
        Floats values = (Read<Floats>(input + at) - Read<Floats>(means + at)) * Read<Floats>(gains + at) + Read<Floats>(bias + at);
        if (residual) values += Load<kType>(residual + at);
        Store<kType>(values < least ? least : values, output + at);
      }
    }
  }
};
