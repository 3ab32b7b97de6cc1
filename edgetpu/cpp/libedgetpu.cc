#include "edgetpu/cpp/libedgetpu.h"

#include "edgetpu/cpp/shared_library.h"

namespace coral {

StatusOr<Libedgetpu> LoadLibedgetpu() {
  const std::string named = EnvironmentVariable("EDGETPU_LIBRARY");
  Libedgetpu api{named.empty() ? kEdgeTpuLibrary : named};
  SharedLibrary library(api.name);
  library.Bind("edgetpu_list_devices", api.list_devices);
  library.Bind("edgetpu_free_devices", api.free_devices);
  library.Bind("tflite_plugin_create_delegate", api.create_delegate);
  library.Bind("tflite_plugin_destroy_delegate", api.destroy_delegate);
  if (library.error().empty()) return api;
  return Status(library.loaded() ? StatusCode::kMismatch : StatusCode::kUnavailable, "cannot use ", api.name, " (",
                library.error(), "). ", kLibedgetpuAdvice, ", or name one in EDGETPU_LIBRARY.");
}

}  // namespace coral
