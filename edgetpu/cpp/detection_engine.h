#ifndef EDGETPU_CPP_DETECTION_ENGINE_H_
#define EDGETPU_CPP_DETECTION_ENGINE_H_

#include "edgetpu/cpp/basic_engine.h"
#include "edgetpu/cpp/boxes.h"

namespace coral {

struct DetectionCandidate {
  BoxCornerEncoding corners;  // Clipped to the image.
  int label;
  float score;
};

// For an SSD that ends in TFLite's post-processing, with its four outputs in TensorFlow 1's order or 2's.
class DetectionEngine : public BasicEngine {
 public:
  explicit DetectionEngine(const std::string& model_path, const std::string& device_path = "", int num_threads = 0);

  // The `top_k` best of the objects that score `threshold` or more, best first.
  StatusOr<std::vector<DetectionCandidate>> DetectWithInputTensor(const InputView& input, float threshold = 0,
                                                                  int top_k = 3);

 private:
  struct Order {
    int boxes, classes, scores, count;
  } order_{};
};

}  // namespace coral

#endif  // EDGETPU_CPP_DETECTION_ENGINE_H_
