// Resizing of maps, from the coordinates at which each line and column is sampled.

class Resize : public Step {
 public:
  Resize(const Operation& operation, int64_t threads) : Step(operation), lines_(op_.output.shape[kImage] * op_.output.shape[kY]) {
    tasks_ = std::min(lines_, threads * kTasksPerThread);
  }

  void Run(int64_t task, Regions regions, float*) const override {
    const Range lines = Part(task, tasks_, lines_);
    const int64_t height = op_.output.shape[kY], channels = op_.output.shape[kChannel];
    const float* const coordinates = Start(op_.other, regions);
    for (int64_t line = lines.first; line < lines.end; ++line) {
      Pixel at = Pixel::At(line, height, 1);
      const Sample down = SampleAt(coordinates[at.y], kY);
      for (; at.x < op_.output.shape[kX]; ++at.x) {
        const Sample across = SampleAt(coordinates[height + at.x], kX);
        const float* const from = Start(op_.input, regions) + OffsetOf(op_.input, {at.image, down.index, across.index});
        float* const to = Start(op_.output, regions) + OffsetOf(op_.output, at);
        for (int64_t channel = 0; channel < channels; channel += kLanes) {
          const int64_t lanes = channels - channel;
          Floats values = Load(from + channel, lanes);
          if (op_.kind == Kind::kBilinear) {
            const float* const below = from + down.step + channel;
            const Floats upper = values * (1 - across.share) + Load(from + across.step + channel, lanes) * across.share;
            const Floats lower = Load(below, lanes) * (1 - across.share) + Load(below + across.step, lanes) * across.share;
            values = upper * (1 - down.share) + lower * down.share;
          }
          Store(values, to + channel, lanes);
        }
      }
    }
  }

 private:
  struct Sample {
    int64_t index, step;  // The step to the next one, or 0 at the edge.
    float share;          // The next one's.
  };

  SAMESIGHT_INLINE Sample SampleAt(float coordinate, Axis axis) const {
    const int64_t index = coordinate;
    return {index, index + 1 < op_.input.shape[axis] ? op_.input.strides[axis] : 0, coordinate - index};
  }

  const int64_t lines_;
};
