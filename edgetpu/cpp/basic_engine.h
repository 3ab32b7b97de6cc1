#ifndef EDGETPU_CPP_BASIC_ENGINE_H_
#define EDGETPU_CPP_BASIC_ENGINE_H_

#include <memory>
#include <string>
#include <vector>

#include "edgetpu/cpp/status.h"
#include "edgetpu/cpp/tensor.h"

namespace coral {

// Each output's values, dequantised, in the model's order.
using Outputs = std::vector<std::vector<float>>;

// Runs a .tflite model: on an Edge TPU if it was compiled for one, and else on the CPU with XNNPACK.
//
//   coral::BasicEngine engine("model.tflite");
//   auto outputs = engine.RunInference(pixels);
//   if (!outputs.ok()) std::cerr << outputs.status();
//
// An engine that could not open its model has no tensors, and each of its calls returns `status()`. Threads may share
// an engine, and then take turns.
class BasicEngine {
 public:
  // device_path: "usb:0", "pci:1", "usb", "pci" or a path from ListEdgeTpus. By default the least used Edge TPU.
  // num_threads: for the CPU's part. By default one for each core, up to four.
  explicit BasicEngine(const std::string& model_path, const std::string& device_path = "", int num_threads = 0);
  BasicEngine(BasicEngine&&) noexcept;
  BasicEngine& operator=(BasicEngine&&) noexcept;
  virtual ~BasicEngine();

  const Status& status() const { return status_; }

  // WriteInput in tensor.h says which types an input takes.
  StatusOr<Outputs> RunInference(const InputView& input);
  StatusOr<Outputs> RunInferenceWithInputs(const std::vector<InputView>& inputs);
  // The same without allocating. Each destination has room for its output.
  Status RunInferenceInto(const std::vector<InputView>& inputs, float* const* destinations);

  // Makes a model with state, such as an LSTM, forget its earlier runs. It takes as long as opening the model.
  Status ResetState();

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  // Of the first input.
  std::vector<int> get_input_tensor_shape() const;
  std::vector<size_t> get_all_output_tensors_sizes() const;
  // Of the last run, in milliseconds.
  float get_inference_time() const;
  const std::string& model_path() const { return model_path_; }
  // "cpu", or the Edge TPU's name. Another engine that is given it shares the device.
  const std::string& device_path() const { return device_path_; }

 protected:
  // For a model of the wrong kind. An earlier error stands.
  void Refuse(const std::string& reason);

 private:
  struct Runtime;

  Status Open(const std::string& wanted_device, int num_threads);
  Status Named(const Status& status) const;

  std::string model_path_, device_path_;
  std::vector<TensorInfo> inputs_, outputs_;
  std::unique_ptr<Runtime> runtime_;
  Status status_;
};

}  // namespace coral

#endif  // EDGETPU_CPP_BASIC_ENGINE_H_
