#ifndef EDGETPU_CPP_CLASSIFICATION_ENGINE_H_
#define EDGETPU_CPP_CLASSIFICATION_ENGINE_H_

#include "edgetpu/cpp/basic_engine.h"

namespace coral {

struct ClassificationCandidate {
  int id;
  float score;
};

inline bool operator==(const ClassificationCandidate& a, const ClassificationCandidate& b) {
  return a.id == b.id && a.score == b.score;
}

// For a model with one output of class scores.
class ClassificationEngine : public BasicEngine {
 public:
  explicit ClassificationEngine(const std::string& model_path, const std::string& device_path = "",
                                int num_threads = 0);

  // The `top_k` best of the classes that score `threshold` or more, best first.
  StatusOr<std::vector<ClassificationCandidate>> ClassifyWithInputTensor(const InputView& input, float threshold = 0,
                                                                         int top_k = 3);
};

}  // namespace coral

#endif  // EDGETPU_CPP_CLASSIFICATION_ENGINE_H_
