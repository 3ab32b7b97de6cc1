#ifndef EDGETPU_CPP_SHARED_LIBRARY_H_
#define EDGETPU_CPP_SHARED_LIBRARY_H_

#include <dlfcn.h>

#include <string>

namespace coral {

// A library that stays loaded: its threads and its objects may outlive any engine.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) error_ = dlerror();
  }

  bool loaded() const { return handle_ != nullptr; }
  // Why it did not load, or the first function that it lacks. Empty if all is well.
  const std::string& error() const { return error_; }

  template <typename Function>
  void Bind(const char* name, Function*& function) {
    function = handle_ ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
    if (!function && error_.empty()) error_ = std::string("it lacks ") + name;
  }

 private:
  void* handle_;
  std::string error_;
};

}  // namespace coral

#endif  // EDGETPU_CPP_SHARED_LIBRARY_H_
