#include "edgetpu/cpp/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>

namespace coral {
namespace {

// Calls `visit` with a zero of the type, unless the engines do not take it.
template <typename Visitor>
void WithType(ElementType type, Visitor visit) {
  switch (type) {
    case ElementType::kFloat32: return visit(float{});
    case ElementType::kInt32: return visit(int32_t{});
    case ElementType::kInt64: return visit(int64_t{});
    case ElementType::kInt16: return visit(int16_t{});
    case ElementType::kInt8: return visit(int8_t{});
    case ElementType::kUInt8:
    case ElementType::kBool: return visit(uint8_t{});
  }
}

template <typename T>
void Quantize(const float* values, const TensorInfo& tensor, T* destination) {
  if constexpr (sizeof(T) <= 2) {
    constexpr float kLowest = std::numeric_limits<T>::lowest(), kHighest = std::numeric_limits<T>::max();
    std::transform(values, values + tensor.size(), destination, [&](float value) {
      // fmax turns NaN into the lowest code, where a cast would be undefined.
      return T(std::fmin(std::fmax(std::nearbyint(value / tensor.scale) + tensor.zero_point, kLowest), kHighest));
    });
  }
}

}  // namespace

size_t SizeOf(ElementType type) {
  size_t size = 0;
  WithType(type, [&](auto zero) { size = sizeof zero; });
  return size;
}

const char* NameOf(ElementType type) {
  switch (type) {
    case ElementType::kFloat32: return "float32";
    case ElementType::kInt32: return "int32";
    case ElementType::kUInt8: return "uint8";
    case ElementType::kInt64: return "int64";
    case ElementType::kBool: return "bool";
    case ElementType::kInt16: return "int16";
    case ElementType::kInt8: return "int8";
  }
  return "another type";
}

size_t TensorInfo::size() const { return std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies()); }

Status WriteInput(const InputView& input, const TensorInfo& tensor, void* destination) {
  if (input.size != tensor.size()) {
    return Status(StatusCode::kInvalidArgument, "the input '", tensor.name, "' takes ", tensor.size(),
                  " values, and got ", input.size, ". Resize it to the input's shape.");
  }
  if (input.size == 0) return {};
  if (input.type == tensor.type) {
    std::memcpy(destination, input.data, input.size * SizeOf(input.type));
  } else if (input.type == ElementType::kUInt8 && tensor.type == ElementType::kInt8) {
    const auto* pixels = static_cast<const uint8_t*>(input.data);
    std::transform(pixels, pixels + input.size, static_cast<int8_t*>(destination), [](int px) { return px - 128; });
  } else if (input.type == ElementType::kFloat32 && tensor.scale > 0 && SizeOf(tensor.type) <= 2) {
    WithType(tensor.type, [&](auto zero) {
      Quantize(static_cast<const float*>(input.data), tensor, static_cast<decltype(zero)*>(destination));
    });
  } else {
    return Status(StatusCode::kInvalidArgument, "the input '", tensor.name, "' takes ", NameOf(tensor.type),
                  ", and got ", NameOf(input.type), ". Convert it, as the model was trained.");
  }
  return {};
}

void Dequantize(const TensorInfo& tensor, const void* values, float* destination) {
  WithType(tensor.type, [&](auto zero) {
    using T = decltype(zero);
    const bool quantized = tensor.scale > 0 && std::is_integral_v<T>;
    const float scale = quantized ? tensor.scale : 1, zero_point = quantized ? tensor.zero_point : 0;
    const T* first = static_cast<const T*>(values);
    std::transform(first, first + tensor.size(), destination, [=](T q) { return (float(q) - zero_point) * scale; });
  });
}

}  // namespace coral
