#ifndef EDGETPU_TESTING_RANDOM_INPUTS_H_
#define EDGETPU_TESTING_RANDOM_INPUTS_H_

#include <vector>

#include "edgetpu/cpp/basic_engine.h"

namespace coral {

// Seeded values for each of an engine's inputs, in the input's own type. Floats lie in -1..1, and integers that are not
// quantised, which may be indices, are 0 or 1 unless they are bytes.
class RandomInputs {
 public:
  explicit RandomInputs(const BasicEngine& engine, uint32_t seed = 1);
  std::vector<InputView> views() const;

 private:
  std::vector<TensorInfo> tensors_;
  std::vector<std::vector<uint8_t>> bytes_;
};

}  // namespace coral

#endif  // EDGETPU_TESTING_RANDOM_INPUTS_H_
