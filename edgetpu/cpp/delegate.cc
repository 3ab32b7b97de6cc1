#include "edgetpu/cpp/delegate.h"

#include <utility>

namespace coral {
namespace {

using litert::Code;
using litert::Handle;

constexpr int kTfLiteError = 1;
// LiteRT's callbacks carry no data of ours. They come on the thread that compiles.
thread_local EdgeTpuDelegate* compiling = nullptr;

template <typename T>
Code Answer(T* destination, T value) {
  *destination = value;
  return 0;
}

}  // namespace

EdgeTpuDelegate::EdgeTpuDelegate(const Libedgetpu& library, abi::Delegate* own)
    : library_name_(library.name), own_(own, library.destroy_delegate), mismatched_(own->opaque_builder != nullptr) {
  guard_.prepare = Prepare;
  guard_.flags = own->flags;
}

StatusOr<std::unique_ptr<EdgeTpuDelegate>> EdgeTpuDelegate::Open(const std::string& device) {
  const StatusOr<Libedgetpu> library = LoadLibedgetpu();
  CORAL_RETURN_IF_ERROR(library.status());
  const char *key = "device", *value = device.c_str();
  abi::Delegate* own = library->create_delegate(&key, &value, 1, [](const char*) {});
  if (!own) {
    return Status(StatusCode::kUnavailable, "libedgetpu cannot open ", device,
                  ". Stop any other process that uses it, and check that you may write to the device.");
  }
  std::unique_ptr<EdgeTpuDelegate> delegate(new EdgeTpuDelegate(*library, own));
  CORAL_RETURN_IF_ERROR(delegate->status());
  return delegate;
}

Code EdgeTpuDelegate::Register(const litert::Api& api, Handle environment) {
  Handle accelerator = nullptr;
  if (const Code failure = api.CreateAccelerator(&accelerator)) return failure;
  api.SetAcceleratorGetName(accelerator, [](Handle, const char** name) { return Answer(name, +"EdgeTpu"); });
  api.SetAcceleratorGetVersion(accelerator, [](Handle, litert::Version* to) { return Answer(to, {{1, 0, 0}}); });
  // Asking for an NPU would start a search for vendors' plugins, so it is applied as one more for the CPU.
  api.SetAcceleratorGetHardwareSupport(accelerator, [](Handle, int* kinds) { return Answer(kinds, litert::kCpu); });
  api.SetDelegateFunction(accelerator, [](Handle, Handle, Handle, Handle, Handle* wrapper) {
    return (*litert::Load())->WrapDelegate(&compiling->guard_, [](void*) {}, wrapper);
  });
  return api.RegisterAccelerator(environment, accelerator, nullptr, nullptr);
}

Code EdgeTpuDelegate::Compile(const litert::Api& api, Handle environment, Handle model, Handle options,
                              Handle* compiled) {
  compiling = this;
  return api.CreateCompiledModel(environment, model, options, compiled);
}

Status EdgeTpuDelegate::Probe() {
  static abi::IntArray plan{1, 0};
  static abi::Registration node = {{}, {}, {}, {}, {}, {}, "edgetpu-custom-op", 1, {}, {}, {}};
  abi::Context context{};
  context.get_execution_plan = [](abi::Context*, abi::IntArray** to) { return Answer(to, &plan); };
  context.get_node_and_registration = [](abi::Context*, int, abi::Node**, abi::Registration** to) {
    return Answer(to, &node);
  };
  context.replace_nodes = [](abi::Context*, abi::Registration, const abi::IntArray*, abi::Delegate*) { return 0; };
  context.set_external_context = [](abi::Context*, int, void*) {};
  compiling = this;
  Prepare(&context, &guard_);
  return status();
}

Status EdgeTpuDelegate::status() const {
  if (!mismatched_) return {};
  return Status(StatusCode::kMismatch, library_name_, " was built for an older TensorFlow, and would crash LiteRT. ",
                kLibedgetpuAdvice, ", or use it from Python with the tflite-runtime that it was built for.");
}

int EdgeTpuDelegate::Prepare(abi::Context* context, abi::Delegate*) {
  compiling->replace_nodes_ = std::exchange(context->replace_nodes, ReplaceNodes);
  const int status = compiling->own_->prepare(context, compiling->own_.get());
  context->replace_nodes = compiling->replace_nodes_;
  // libedgetpu ignores what ReplaceNodes returns.
  return compiling->mismatched_ ? kTfLiteError : status;
}

// It reads past a short registration on purpose.
__attribute__((no_sanitize("address"))) int EdgeTpuDelegate::ReplaceNodes(abi::Context* context,
                                                                          abi::Registration registration,
                                                                          const abi::IntArray* nodes,
                                                                          abi::Delegate* delegate) {
  compiling->mismatched_ |= registration.external || registration.async_kernel || registration.inplace_operator;
  return compiling->mismatched_ ? kTfLiteError : compiling->replace_nodes_(context, registration, nodes, delegate);
}

}  // namespace coral
