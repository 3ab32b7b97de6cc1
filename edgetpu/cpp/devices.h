#ifndef EDGETPU_CPP_DEVICES_H_
#define EDGETPU_CPP_DEVICES_H_

#include <memory>
#include <string>
#include <vector>

#include "edgetpu/cpp/status.h"

namespace coral {

struct EdgeTpu {
  std::string name;  // "usb:0" or "pci:1".
  std::string path;  // The system's, such as /dev/apex_0.
  int engines = 0;   // How many of this process's engines use it.
};

// An error if libedgetpu is missing, and empty if only the devices are.
StatusOr<std::vector<EdgeTpu>> ListEdgeTpus();

// The least used of the devices that `wanted` fits: "" for any, "usb", "pci", ":1" for the second of all, a name or a
// path. It counts as used while a copy of the pointer lives.
StatusOr<std::shared_ptr<const EdgeTpu>> ClaimEdgeTpu(const std::string& wanted);

}  // namespace coral

#endif  // EDGETPU_CPP_DEVICES_H_
