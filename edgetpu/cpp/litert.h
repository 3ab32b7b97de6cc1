// The part of LiteRT's C interface that the engines call, as of ai-edge-litert 2.2 to 2.4. Its wheel has no headers.

#ifndef EDGETPU_CPP_LITERT_H_
#define EDGETPU_CPP_LITERT_H_

#include <cstddef>
#include <cstdint>

#include "edgetpu/cpp/status.h"

namespace coral::litert {

using Handle = void*;
// 0 for success.
using Code = int;

inline constexpr int kCpu = 1, kPerTensor = 1, kMaxRank = 8;

struct Layout {
  unsigned rank : 7;
  unsigned has_strides : 1;
  int32_t dimensions[kMaxRank];
  uint32_t strides[kMaxRank];
};

struct TensorType {
  int element_type;
  Layout layout;
};
static_assert(sizeof(TensorType) == 72);

struct Quantization {
  float scale;
  int64_t zero_point;
};

struct IntegerOption {
  enum Tag { kAutoRegisteredAccelerators = 24, kMinLoggerSeverity = 25 } tag;
  struct {
    int type = 2;
    int64_t integer = 0;
  } value;
};

struct Version {
  int parts[3];
};

// Each function's name without "LiteRt", its result and its parameters.
#define CORAL_LITERT_FUNCTIONS(X)                                                                       \
  X(CreateEnvironment, Code, int, const IntegerOption*, Handle*)                                        \
  X(DestroyEnvironment, void, Handle)                                                                   \
  X(CreateModelFromBuffer, Code, Handle, const void*, size_t, Handle*)                                  \
  X(DestroyModel, void, Handle)                                                                         \
  X(GetModelSignature, Code, Handle, size_t, Handle*)                                                   \
  X(GetNumSignatureInputs, Code, Handle, size_t*)                                                       \
  X(GetNumSignatureOutputs, Code, Handle, size_t*)                                                      \
  X(GetSignatureInputName, Code, Handle, size_t, const char**)                                          \
  X(GetSignatureOutputName, Code, Handle, size_t, const char**)                                         \
  X(GetSignatureInputTensorByIndex, Code, Handle, size_t, Handle*)                                      \
  X(GetSignatureOutputTensorByIndex, Code, Handle, size_t, Handle*)                                     \
  X(GetRankedTensorType, Code, Handle, TensorType*)                                                     \
  X(GetQuantizationTypeId, Code, Handle, int*)                                                          \
  X(GetPerTensorQuantization, Code, Handle, Quantization*)                                              \
  X(CreateOptions, Code, Handle*)                                                                       \
  X(DestroyOptions, void, Handle)                                                                       \
  X(SetOptionsHardwareAccelerators, Code, Handle, int)                                                  \
  X(CreateOpaqueOptions, Code, const char*, void*, void (*)(void*), Handle*)                            \
  X(AddOpaqueOptions, Code, Handle, Handle)                                                             \
  X(CreateCompiledModel, Code, Handle, Handle, Handle, Handle*)                                         \
  X(DestroyCompiledModel, void, Handle)                                                                 \
  X(GetCompiledModelOutputTensorLayouts, Code, Handle, size_t, size_t, Layout*, bool)                   \
  X(CompiledModelGetErrorMessages, Code, Handle, char**)                                                \
  X(CompiledModelClearErrors, Code, Handle)                                                             \
  X(RunCompiledModel, Code, Handle, size_t, size_t, Handle*, size_t, Handle*)                           \
  X(CreateTensorBufferFromHostMemory, Code, const TensorType*, void*, size_t, void (*)(void*), Handle*) \
  X(DestroyTensorBuffer, void, Handle)                                                                  \
  X(CreateAccelerator, Code, Handle*)                                                                   \
  X(SetAcceleratorGetName, Code, Handle, Code (*)(Handle, const char**))                                \
  X(SetAcceleratorGetVersion, Code, Handle, Code (*)(Handle, Version*))                                 \
  X(SetAcceleratorGetHardwareSupport, Code, Handle, Code (*)(Handle, int*))                             \
  X(SetDelegateFunction, Code, Handle, Code (*)(Handle, Handle, Handle, Handle, Handle*))               \
  X(RegisterAccelerator, Code, Handle, Handle, void*, void (*)(void*))                                  \
  X(WrapDelegate, Code, void*, void (*)(void*), Handle*)                                                \
  /* Never called. It came with 2.2, and older releases have other parameters under the same names. */  \
  X(GetCompiledModelEnvironment, Code, Handle, Handle*)

struct Api {
#define CORAL_DECLARE(name, result, ...) result (*name)(__VA_ARGS__);
  CORAL_LITERT_FUNCTIONS(CORAL_DECLARE)
#undef CORAL_DECLARE
  // The `free` of the C library that LiteRT allocates with.
  void (*Free)(void*);
};

// libLiteRt.so, if the process has it loaded or the dynamic linker finds it.
StatusOr<const Api*> Load();

}  // namespace coral::litert

#endif  // EDGETPU_CPP_LITERT_H_
