#ifndef EDGETPU_CPP_SEGMENTATION_ENGINE_H_
#define EDGETPU_CPP_SEGMENTATION_ENGINE_H_

#include "edgetpu/cpp/basic_engine.h"

namespace coral {

struct Segmentation {
  int height = 0, width = 0;
  std::vector<int> labels;  // Row by row.
};

// For a model whose one output is class ids, (1, height, width), or scores, (1, height, width, classes). A single plane
// of scores is the foreground's. A model that takes its channels first gives its classes first too.
class SegmentationEngine : public BasicEngine {
 public:
  explicit SegmentationEngine(const std::string& model_path, const std::string& device_path = "", int num_threads = 0);

  // At the size of the model's output.
  StatusOr<Segmentation> SegmentWithInputTensor(const InputView& input);

  // Whether the model picks the classes itself.
  bool has_argmax() const { return has_argmax_; }

 private:
  int height_ = 0, width_ = 0, classes_ = 1;
  bool has_argmax_ = false, classes_first_ = false;
};

}  // namespace coral

#endif  // EDGETPU_CPP_SEGMENTATION_ENGINE_H_
