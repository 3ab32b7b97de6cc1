#ifndef EDGETPU_CPP_SHARED_LIBRARY_H_
#define EDGETPU_CPP_SHARED_LIBRARY_H_

#if defined(_WIN32)
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <cstdlib>
#include <filesystem>
#include <string>

namespace coral {

#if defined(_WIN32)
inline constexpr char kLiteRtLibrary[] = "libLiteRt.dll", kEdgeTpuLibrary[] = "edgetpu.dll";
#elif defined(__APPLE__)
inline constexpr char kLiteRtLibrary[] = "@rpath/libLiteRt.dylib", kEdgeTpuLibrary[] = "libedgetpu.1.dylib";
#else
inline constexpr char kLiteRtLibrary[] = "libLiteRt.so", kEdgeTpuLibrary[] = "libedgetpu.so.1";
#endif

// Empty if it is not set.
inline std::string EnvironmentVariable(const char* name) {
#if defined(_WIN32)
  // MinGW's getenv may read a copy that was made as the process began, and so miss what Python has set since.
  std::wstring value(32767, L'\0');
  value.resize(GetEnvironmentVariableW(std::filesystem::path(name).c_str(), value.data(), value.size()));
  return std::filesystem::path(value).u8string();
#else
  const char* value = std::getenv(name);
  return value ? value : "";
#endif
}

// A library that stays loaded: its threads and its objects may outlive any engine.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) {
#if defined(_WIN32)
    handle_ = LoadLibraryW(std::filesystem::path(name).c_str());
    if (!handle_) error_ = "Windows error " + std::to_string(GetLastError());
#else
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle_) error_ = dlerror();
#endif
  }

  bool loaded() const { return handle_ != nullptr; }
  // Why it did not load, or the first function that it lacks. Empty if all is well.
  const std::string& error() const { return error_; }

  template <typename Function>
  void Bind(const char* name, Function*& function) {
    function = handle_ ? reinterpret_cast<Function*>(Find(name)) : nullptr;
    if (!function && error_.empty()) error_ = std::string("it lacks ") + name;
  }

 private:
#if defined(_WIN32)
  void* Find(const char* name) { return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), name)); }
#else
  void* Find(const char* name) { return dlsym(handle_, name); }
#endif

  void* handle_;
  std::string error_;
};

}  // namespace coral

#endif  // EDGETPU_CPP_SHARED_LIBRARY_H_
