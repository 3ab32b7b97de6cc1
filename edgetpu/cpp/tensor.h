#ifndef EDGETPU_CPP_TENSOR_H_
#define EDGETPU_CPP_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "edgetpu/cpp/status.h"

namespace coral {

// With the numbers of TfLiteType.
enum class ElementType { kFloat32 = 1, kInt32 = 2, kUInt8 = 3, kInt64 = 4, kBool = 6, kInt16 = 7, kInt8 = 9 };

// 0 for a type that the engines do not take.
size_t SizeOf(ElementType type);
// As NumPy spells it.
const char* NameOf(ElementType type);

struct TensorInfo {
  std::string name;
  ElementType type = ElementType::kFloat32;
  std::vector<int> shape;
  // A quantised q stands for scale * (q - zero_point). The scale is 0 if the tensor is not quantised.
  float scale = 0;
  int zero_point = 0;

  size_t size() const;
};

// The values for one input, in row-major order. It does not own them.
struct InputView {
  InputView(const void* values, size_t count, ElementType element) : data(values), size(count), type(element) {}
  InputView(const std::vector<uint8_t>& values) : InputView(values.data(), values.size(), ElementType::kUInt8) {}
  InputView(const std::vector<int8_t>& values) : InputView(values.data(), values.size(), ElementType::kInt8) {}
  InputView(const std::vector<int16_t>& values) : InputView(values.data(), values.size(), ElementType::kInt16) {}
  InputView(const std::vector<int32_t>& values) : InputView(values.data(), values.size(), ElementType::kInt32) {}
  InputView(const std::vector<int64_t>& values) : InputView(values.data(), values.size(), ElementType::kInt64) {}
  InputView(const std::vector<float>& values) : InputView(values.data(), values.size(), ElementType::kFloat32) {}

  const void* data;
  size_t size;
  ElementType type;
};

// Values of the tensor's own type are copied. For a quantised tensor, floats are quantised. For an int8 one, uint8
// values are pixels, and lose 128.
Status WriteInput(const InputView& input, const TensorInfo& tensor, void* destination);

void Dequantize(const TensorInfo& tensor, const void* values, float* destination);

}  // namespace coral

#endif  // EDGETPU_CPP_TENSOR_H_
