#include "edgetpu/cpp/litert.h"

#include <cstdlib>
#include <mutex>

#include "edgetpu/cpp/shared_library.h"

namespace coral::litert {

StatusOr<const Api*> Load() {
  static std::mutex mutex;
  static Api api;
  static bool bound = false;
  const std::lock_guard lock(mutex);
  if (bound) return &api;
  SharedLibrary library(kLiteRtLibrary);
#define CORAL_BIND(name, ...) library.Bind("LiteRt" #name, api.name);
  CORAL_LITERT_FUNCTIONS(CORAL_BIND)
#undef CORAL_BIND
#if defined(_WIN32)
  // MinGW's own may be msvcrt's, which has another heap.
  SharedLibrary("ucrtbase.dll").Bind("free", api.Free);
#else
  api.Free = std::free;
#endif
  if (!library.error().empty()) {
    return Status(library.loaded() ? StatusCode::kMismatch : StatusCode::kUnavailable, "cannot use ", kLiteRtLibrary,
                  ": ", library.error(), ". Install ai-edge-litert 2.2 to 2.4, and put its folder in LD_LIBRARY_PATH.");
  }
  bound = true;
  return &api;
}

}  // namespace coral::litert
