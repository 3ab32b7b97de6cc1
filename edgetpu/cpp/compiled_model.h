// A model that LiteRT has compiled, with the memory of its inputs and outputs. The engines' own part.

#ifndef EDGETPU_CPP_COMPILED_MODEL_H_
#define EDGETPU_CPP_COMPILED_MODEL_H_

#include <memory>
#include <string>
#include <vector>

#include "edgetpu/cpp/delegate.h"
#include "edgetpu/cpp/litert.h"
#include "edgetpu/cpp/model_file.h"
#include "edgetpu/cpp/tensor.h"

namespace coral {

class CompiledModel {
 public:
  // The file and the delegate, which is null for the CPU, must outlive it. A model that may compute its outputs'
  // shapes is run once, on zeros, to learn them.
  static StatusOr<std::unique_ptr<CompiledModel>> Create(ModelFile& file, EdgeTpuDelegate* delegate,
                                                         int threads);

  const std::vector<TensorInfo>& inputs() const { return inputs_.tensors; }
  const std::vector<TensorInfo>& outputs() const { return outputs_.tensors; }
  void* input_data(size_t index) { return inputs_.memory[index].get(); }
  const void* output_data(size_t index) const { return outputs_.memory[index].get(); }
  Status Invoke();

 private:
  using Owned = std::shared_ptr<void>;

  struct Side {
    std::vector<TensorInfo> tensors;
    std::vector<Owned> memory, owned_buffers;
    std::vector<litert::Handle> buffers;
  };

  explicit CompiledModel(const litert::Api& api) : api_(api) {}
  Status Compile(ModelFile& file, EdgeTpuDelegate* delegate, int threads);
  Status Describe();
  Status AddTensor(Side& side, const char* name, litert::Handle tensor, const litert::Layout* layout);
  Status Run();
  // As the last run left them.
  StatusOr<std::vector<std::vector<int>>> OutputShapes();
  std::string TakeErrors();

  const litert::Api& api_;
  bool may_compute_shapes_ = false;
  // Each is destroyed before those above it.
  Owned environment_, model_, options_;
  Side inputs_, outputs_;
  Owned compiled_;
};

}  // namespace coral

#endif  // EDGETPU_CPP_COMPILED_MODEL_H_
