// The part of libedgetpu's C interface that the engines call.

#ifndef EDGETPU_CPP_LIBEDGETPU_H_
#define EDGETPU_CPP_LIBEDGETPU_H_

#include <string>

#include "edgetpu/cpp/delegate_abi.h"
#include "edgetpu/cpp/status.h"

namespace coral {

struct Libedgetpu {
  struct Device {
    enum Type { kPci = 0, kUsb = 1 } type;
    const char* path;
  };

  std::string name;
  Device* (*list_devices)(size_t* count) = nullptr;
  void (*free_devices)(Device*) = nullptr;
  abi::Delegate* (*create_delegate)(const char** keys, const char** values, size_t, void (*)(const char*)) = nullptr;
  void (*destroy_delegate)(abi::Delegate*) = nullptr;
};

inline constexpr char kLibedgetpuAdvice[] = "Install a libedgetpu that is built for TensorFlow 2.14 or later";

// The library that EDGETPU_LIBRARY names, or else the system's.
StatusOr<Libedgetpu> LoadLibedgetpu();

}  // namespace coral

#endif  // EDGETPU_CPP_LIBEDGETPU_H_
