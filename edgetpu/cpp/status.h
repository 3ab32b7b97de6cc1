// Abseil's Status and StatusOr in small, so that the wheel builds with a compiler alone.

#ifndef EDGETPU_CPP_STATUS_H_
#define EDGETPU_CPP_STATUS_H_

#include <sstream>
#include <string>
#include <utility>

namespace coral {

enum class StatusCode {
  kOk = 0,
  kInvalidArgument = 1,  // A wrong input, option or kind of model.
  kNotFound = 2,         // No such file.
  kBadModel = 3,         // A truncated or foreign file, or one that LiteRT cannot prepare.
  kRunFailed = 4,
  kUnavailable = 5,  // No LiteRT, libedgetpu or device.
  kMismatch = 6,     // A library that was built for another runtime.
};

class [[nodiscard]] Status {
 public:
  Status() = default;

  // The message is its parts, as a stream prints them.
  template <typename... Parts>
  explicit Status(StatusCode code, const Parts&... parts) : code_(code) {
    std::ostringstream text;
    (text << ... << parts);
    message_ = text.str();
  }

  bool ok() const { return code_ == StatusCode::kOk; }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  StatusCode code_ = StatusCode::kOk;
  std::string message_;
};

inline std::ostream& operator<<(std::ostream& out, const Status& status) {
  return out << (status.ok() ? "OK" : status.message());
}

// A value, or why there is none. After an error the value is empty, so reading it is never a crash.
template <typename T>
class [[nodiscard]] StatusOr {
 public:
  StatusOr(T value) : value_(std::move(value)) {}
  StatusOr(Status status) : status_(std::move(status)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  const T& operator*() const& { return value_; }
  T& operator*() & { return value_; }
  // By value, so that `for (auto each : *engine.Call())` does not dangle.
  T operator*() && { return std::move(value_); }
  const T* operator->() const { return &value_; }
  T* operator->() { return &value_; }

 private:
  Status status_;
  T value_{};
};

}  // namespace coral

#define CORAL_RETURN_IF_ERROR(expression) \
  if (const ::coral::Status failure = (expression); !failure.ok()) return failure

#endif  // EDGETPU_CPP_STATUS_H_
