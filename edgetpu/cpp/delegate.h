// libedgetpu's delegate, attached to LiteRT behind a guard.
//
// A libedgetpu that was built for an older TensorFlow has shorter structures than LiteRT, which then takes whatever
// lies after them for pointers, and crashes. libedgetpu sets none of the later fields. So the guard looks at them on
// their way to LiteRT, and anything but zero shows the mismatch before it can do harm.

#ifndef EDGETPU_CPP_DELEGATE_H_
#define EDGETPU_CPP_DELEGATE_H_

#include <memory>
#include <string>

#include "edgetpu/cpp/libedgetpu.h"
#include "edgetpu/cpp/litert.h"

namespace coral {

class EdgeTpuDelegate {
 public:
  // device: a name from ListEdgeTpus.
  static StatusOr<std::unique_ptr<EdgeTpuDelegate>> Open(const std::string& device);

  // Gives an environment an accelerator through which Compile applies a delegate.
  static litert::Code Register(const litert::Api& api, litert::Handle environment);

  // LiteRtCreateCompiledModel. The delegate must outlive what that makes.
  litert::Code Compile(const litert::Api& api, litert::Handle environment, litert::Handle model,
                       litert::Handle options, litert::Handle* compiled);

  // Shows the delegate a made-up graph, which it never gets to run, to find a mismatch with no model at hand.
  Status Probe();

  // An error once the guard has seen a mismatch.
  Status status() const;

 private:
  EdgeTpuDelegate(const Libedgetpu& library, abi::Delegate* own);
  static int Prepare(abi::Context* context, abi::Delegate* guard);
  static int ReplaceNodes(abi::Context* context, abi::Registration registration, const abi::IntArray* nodes,
                          abi::Delegate* delegate);

  std::string library_name_;
  std::unique_ptr<abi::Delegate, void (*)(abi::Delegate*)> own_;
  abi::Delegate guard_{};
  decltype(abi::Context::replace_nodes) replace_nodes_ = nullptr;
  bool mismatched_ = false;
};

}  // namespace coral

#endif  // EDGETPU_CPP_DELEGATE_H_
