#include "edgetpu/testing/random_inputs.h"

#include <cstring>

#include "edgetpu/testing/test_data.h"

namespace coral {

RandomInputs::RandomInputs(const BasicEngine& engine, uint32_t seed) : tensors_(engine.inputs()) {
  for (const TensorInfo& tensor : tensors_) {
    const size_t width = SizeOf(tensor.type);
    std::vector<uint8_t>& bytes = bytes_.emplace_back(GetRandomInput(tensor.size() * width, seed++));
    for (size_t at = 0; at < bytes.size(); at += width) {
      const float real = bytes[at] / 127.5f - 1;
      const int64_t bit = bytes[at] & 1;
      if (tensor.type == ElementType::kFloat32) {
        std::memcpy(&bytes[at], &real, width);
      } else if (tensor.type == ElementType::kBool || (width > 1 && tensor.scale == 0)) {
        std::memcpy(&bytes[at], &bit, width);
      }
    }
  }
}

std::vector<InputView> RandomInputs::views() const {
  std::vector<InputView> views;
  for (size_t index = 0; index < tensors_.size(); ++index) {
    views.emplace_back(bytes_[index].data(), tensors_[index].size(), tensors_[index].type);
  }
  return views;
}

}  // namespace coral
