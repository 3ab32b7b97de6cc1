#include "edgetpu/cpp/segmentation_engine.h"

#include <algorithm>
#include <cmath>

namespace coral {
namespace {

bool IsChannelCount(int length) { return length == 1 || length == 3; }

// The score above which a pixel is foreground: planes hold probabilities or logits.
float ForegroundFrom(const std::vector<float>& plane) {
  return std::all_of(plane.begin(), plane.end(), [](float score) { return score >= 0 && score <= 1; }) ? 0.5f : 0.f;
}

}  // namespace

SegmentationEngine::SegmentationEngine(const std::string& model_path, const std::string& device_path, int num_threads)
    : BasicEngine(model_path, device_path, num_threads) {
  const std::vector<int> shape = outputs().size() == 1 ? outputs()[0].shape : std::vector<int>();
  if (shape.size() < 3 || shape.size() > 4 || shape[0] != 1 || outputs()[0].size() == 0) {
    Refuse("is no segmenter, whose one output is a map of classes or of their scores");
    return;
  }
  const std::vector<int> input = get_input_tensor_shape();
  classes_first_ = shape.size() == 4 && input.size() == 4 && IsChannelCount(input[1]) && !IsChannelCount(input[3]);
  height_ = shape[1 + classes_first_];
  width_ = shape[2 + classes_first_];
  if (shape.size() == 4) classes_ = shape[classes_first_ ? 1 : 3];
  const TensorInfo& output = outputs()[0];
  has_argmax_ = classes_ == 1 && output.scale == 0 && (output.type != ElementType::kFloat32 || shape.size() == 3);
}

StatusOr<Segmentation> SegmentationEngine::SegmentWithInputTensor(const InputView& input) {
  const StatusOr<Outputs> outputs = RunInference(input);
  CORAL_RETURN_IF_ERROR(outputs.status());
  const std::vector<float>& values = outputs->front();
  Segmentation map{height_, width_, std::vector<int>(size_t(height_) * width_)};
  if (classes_ == 1) {
    const float foreground = ForegroundFrom(values);
    std::transform(values.begin(), values.end(), map.labels.begin(),
                   [&](float value) { return has_argmax_ ? int(std::lround(value)) : value > foreground; });
    return map;
  }
  const size_t pixel_step = classes_first_ ? 1 : classes_, class_step = classes_first_ ? map.labels.size() : 1;
  for (size_t pixel = 0; pixel < map.labels.size(); ++pixel) {
    const float* scores = &values[pixel * pixel_step];
    int& best = map.labels[pixel];
    for (int label = 1; label < classes_; ++label) {
      if (scores[label * class_step] > scores[best * class_step]) best = label;
    }
  }
  return map;
}

}  // namespace coral
