// softmax(factor * queries * keys') * values, for a panel of queries at a time, so that the scores stay in the first-level
// cache. Each lane is a query, and its softmax grows by a block of keys at a time.

template <class Factors>
class Attention : public Step {
 public:
  explicit Attention(const Operation& operation)
      : Step(operation),
        queries_(op_.input.shape[kRowAxis]),
        keys_(op_.other.shape[kRowAxis]),
        depth_(op_.input.shape[kLastAxis]),
        outputs_(op_.output.shape[kLastAxis]),
        key_floats_(CeilDiv(depth_, kPerFloat)),
        panels_(CeilDiv(queries_, kWidestPanel)) {
    tasks_ = CountMatrices(op_.output) * panels_;
    scratch_floats_ = (kBlockKeys + depth_ + outputs_ + kRows) * kWidestPanel;
  }

  void Run(int64_t task, Regions regions, float* scores) const override {
    const int64_t matrix = task / panels_, first = task % panels_ * kWidestPanel, count = std::min(kWidestPanel, queries_ - first);
    float *const queries = scores + kBlockKeys * kWidestPanel, *const sums = queries + depth_ * kWidestPanel;
    std::fill_n(queries, (depth_ + outputs_ + kRows) * kWidestPanel, 0.f);
    const float* const given = RowOf(op_.input, regions, matrix, first);
    float* to = RowOf(op_.output, regions, matrix, first);
    // The scores are to the base 2.
    const float factor = op_.factor * kLog2E;
    for (int64_t query = 0; query < count; ++query) {
      for (int64_t i = 0; i < depth_; ++i) queries[i * kWidestPanel + query] = factor * given[query * op_.input.strides[kRowAxis] + i * op_.input.strides[kLastAxis]];
      // The next task's queries, and this one's results.
      for (int64_t i = 0; i < depth_; i += kLineFloats) PrefetchFar(given, (kWidestPanel + query) * op_.input.strides[kRowAxis] + i);
      for (int64_t i = 0; i < outputs_; i += kLineFloats) PrefetchFar(to, query * op_.output.strides[kRowAxis] + i);
    }
    PairLines(queries, depth_, count);
    Softmax softmaxes[kMostVectors];
    // Not minus infinity, which a block of such scores would take from itself.
    for (Softmax& each : softmaxes) each = {Splat(std::numeric_limits<float>::lowest()), Floats{}};
    const float *const keys = RowOf(op_.other, regions, matrix, 0), *const values = RowOf(op_.bias, regions, matrix, 0);
    for (int64_t block = 0, blocks = CeilDiv(keys_, kBlockKeys); block < blocks; ++block) {
      const Range own = Part(block, blocks, keys_, kRows);
      Score(keys + own.first * key_floats_, own.size(), queries, count, scores);
      for (int64_t lane = 0; lane < count; lane += kLanes) Weigh(scores + lane, own.size(), softmaxes[lane / kLanes], sums + lane);
      PairLines(scores, own.size(), count);
      AddValues(values + own.first / kPerFloat * KeyStep(), CeilDiv(own.size(), kPerFloat), scores, count, sums);
    }
    for (int64_t query = 0; query < count; ++query, to += op_.output.strides[kRowAxis]) {
      const float share = 1 / softmaxes[query / kLanes].total[query % kLanes];
      for (int64_t i = 0; i < outputs_; ++i) to[i] = sums[i * kWidestPanel + query] * share;
    }
  }

 private:
  static constexpr int64_t kBlockKeys = 16 * kRows, kPerFloat = Factors::kArePairs ? 2 : 1;
  static_assert(kBundle == 3 && kBlockKeys % kBundle == 0 && kRows % kPerFloat == 0);

  // Of the scores so far: the largest, and the sum of their powers over its power.
  struct Softmax {
    Floats most, total;
  };

  // Among the values.
  int64_t KeyStep() const { return Factors::kArePairs ? 1 : outputs_; }
  int64_t OutputStep() const { return Factors::kArePairs ? CeilDiv(keys_, 2) : 1; }

  // Makes [line][query] a product's weights, in place.
  static SAMESIGHT_INLINE void PairLines([[maybe_unused]] float* lines, [[maybe_unused]] int64_t length, [[maybe_unused]] int64_t count) {
    if constexpr (Factors::kArePairs) {
      for (int64_t line = 0; line < length; line += 2) {
        for (int64_t lane = 0; lane < count; lane += kLanes) {
          const float* const from = lines + line * kWidestPanel + lane;
          Store(Factors::OfLanes(Load(from), line + 1 < length ? Load(from + kWidestPanel) : Floats{}), lines + line / 2 * kWidestPanel + lane);
        }
      }
    }
  }

  // scores: [key][query]
  void Score(const float* keys, int64_t length, const float* queries, int64_t count, float* scores) const {
    const float* rows[kRows];
    Product product{};
    product.rows = rows, product.taps = product.step = 1, product.depth = key_floats_, product.shift_step = kRows * key_floats_;
    product.weights = queries, product.panel = product.sum_step = kWidestPanel;
    for (const Range part : {Range{0, length / kRows * kRows}, Range{length / kRows * kRows, length}}) {
      if (!part.size()) continue;
      for (int64_t i = 0; i < kRows; ++i) rows[i] = keys + std::min(part.first + i, length - 1) * key_floats_;
      product.tiles = CeilDiv(part.size(), kRows), product.sums = scores + part.first * kWidestPanel;
      product.ahead = reinterpret_cast<uintptr_t>(queries);
      MultiplierFor<Factors>(part.size(), count, kWidestPanel, Walk::kDense)(product);
    }
  }

  // Turns a vector of queries' scores into powers, and brings what came before to their scale.
  void Weigh(float* scores, int64_t length, Softmax& softmax, float* sums) const {
    const int64_t end = RoundUp(length, kBundle) * kWidestPanel;
    for (int64_t at = length * kWidestPanel; at < end; at += kWidestPanel) Store(Splat(-kInfinity), scores + at);
    const Floats before = softmax.most;
    Bundle most{{before, before, before}}, total{};
    for (int64_t at = 0; at < end; at += kBundle * kWidestPanel) {
      SAMESIGHT_UNROLL
      for (int i = 0; i < kBundle; ++i) most.part[i] = AtLeast(most.part[i], Load(scores + at + i * kWidestPanel));
    }
    const Floats now = softmax.most = AtLeast(AtLeast(most.part[0], most.part[1]), most.part[2]);
    for (int64_t at = 0; at < end; at += kBundle * kWidestPanel) {
      Bundle powers;
      SAMESIGHT_UNROLL
      for (int i = 0; i < kBundle; ++i) powers.part[i] = Load(scores + at + i * kWidestPanel) - now;
      powers = Exp2(powers);
      total = total + powers;
      SAMESIGHT_UNROLL
      for (int i = 0; i < kBundle; ++i) Store(powers.part[i], scores + at + i * kWidestPanel);
    }
    const Floats scale = Exp2(Bundle{{before - now}}).part[0];
    softmax.total = softmax.total * scale + (total.part[0] + total.part[1] + total.part[2]);
    for (int64_t at = 0; at < outputs_ * kWidestPanel; at += kWidestPanel) Store(Load(sums + at) * scale, sums + at);
  }

  // sums: [output][query]
  void AddValues(const float* values, int64_t length, const float* powers, int64_t count, float* sums) const {
    const float* rows[kRows];
    Product product{};
    product.rows = rows, product.taps = product.tiles = 1, product.depth = length, product.step = KeyStep();
    product.weights = powers, product.panel = product.sum_step = product.residual_step = kWidestPanel;
    for (int64_t tile = 0, tiles = CeilDiv(outputs_, kRows); tile < tiles; ++tile) {
      // Each has 4 or 6 rows, or is the last. So the spare rows that a product computes are no other tile's.
      const Range own = Part(tile, tiles, outputs_, 2);
      for (int64_t i = 0; i < kRows; ++i) rows[i] = values + std::min(own.first + i, outputs_ - 1) * OutputStep();
      product.residual = product.sums = sums + own.first * kWidestPanel;
      if constexpr (Factors::kArePairs) product.ahead = reinterpret_cast<uintptr_t>(powers);
      MultiplierFor<Factors>(own.size(), count, kWidestPanel, Factors::kArePairs ? Walk::kDense : Walk::kStrided)(product);
    }
  }

  const int64_t queries_, keys_, depth_, outputs_, key_floats_, panels_;
};
