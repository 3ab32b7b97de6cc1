#include "edgetpu/cpp/devices.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>

#include "edgetpu/cpp/libedgetpu.h"

namespace coral {
namespace {

// A device's engines share one pointer, whose count is theirs.
struct Claims {
  std::recursive_mutex mutex;
  std::map<std::string, std::weak_ptr<const EdgeTpu>> by_name;
};

Claims& AllClaims() {
  static Claims* const claims = new Claims;  // Never destroyed: threads may open engines while the process exits.
  return *claims;
}

bool Fits(const std::string& wanted, const EdgeTpu& device, size_t index) {
  std::string lower = wanted;
  std::transform(lower.begin(), lower.end(), lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return wanted.empty() || wanted == device.path || lower == device.name || lower == device.name.substr(0, 3) ||
         wanted == ":" + std::to_string(index);
}

}  // namespace

StatusOr<std::vector<EdgeTpu>> ListEdgeTpus() {
  const StatusOr<Libedgetpu> library = LoadLibedgetpu();
  CORAL_RETURN_IF_ERROR(library.status());
  const std::lock_guard lock(AllClaims().mutex);
  size_t count = 0;
  const std::unique_ptr<Libedgetpu::Device[], void (*)(Libedgetpu::Device*)> found(library->list_devices(&count),
                                                                                   library->free_devices);
  std::vector<EdgeTpu> devices;
  std::map<std::string, int> seen;
  for (size_t index = 0; index < count; ++index) {
    const std::string bus = found[index].type == Libedgetpu::Device::kUsb ? "usb:" : "pci:";
    const std::string name = bus + std::to_string(seen[bus]++);
    devices.push_back({name, found[index].path, int(AllClaims().by_name[name].use_count())});
  }
  return devices;
}

StatusOr<std::shared_ptr<const EdgeTpu>> ClaimEdgeTpu(const std::string& wanted) {
  const std::lock_guard lock(AllClaims().mutex);
  const StatusOr<std::vector<EdgeTpu>> devices = ListEdgeTpus();
  CORAL_RETURN_IF_ERROR(devices.status());
  if (devices->empty()) {
    return Status(StatusCode::kUnavailable,
                  "libedgetpu finds no Edge TPU. Plug one in. On USB install libedgetpu's udev rule and join the "
                  "plugdev group, and on PCIe install the gasket-dkms driver.");
  }
  const EdgeTpu* best = nullptr;
  std::string names;
  for (size_t index = 0; index < devices->size(); ++index) {
    const EdgeTpu& device = (*devices)[index];
    names += (index ? ", " : "") + device.name;
    if (Fits(wanted, device, index) && (!best || device.engines < best->engines)) best = &device;
  }
  if (!best) return Status(StatusCode::kUnavailable, "there is no Edge TPU '", wanted, "'. Choose from ", names, ".");
  std::shared_ptr<const EdgeTpu> claim = AllClaims().by_name[best->name].lock();
  if (!claim) AllClaims().by_name[best->name] = claim = std::make_shared<const EdgeTpu>(*best);
  return claim;
}

}  // namespace coral
