#include "edgetpu/cpp/basic_engine.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "edgetpu/cpp/compiled_model.h"
#include "edgetpu/cpp/devices.h"

namespace coral {
namespace {

// Models of this size gain nothing from more.
constexpr unsigned kMostDefaultThreads = 4;
constexpr int kMostThreads = 1024;

}  // namespace

struct BasicEngine::Runtime {
  ModelFile file;
  int threads = 1;
  std::shared_ptr<const EdgeTpu> device;
  std::unique_ptr<EdgeTpuDelegate> delegate;
  std::unique_ptr<CompiledModel> model;
  std::mutex mutex;
  std::atomic<float> milliseconds = 0;

  Status Compile() {
    StatusOr<std::unique_ptr<CompiledModel>> compiled = CompiledModel::Create(file, delegate.get(), threads);
    if (compiled.ok()) model = std::move(*compiled);
    return compiled.status();
  }

  Status OpenDevice(const std::string& wanted) {
    StatusOr<std::shared_ptr<const EdgeTpu>> claim = ClaimEdgeTpu(wanted);
    CORAL_RETURN_IF_ERROR(claim.status());
    device = std::move(*claim);
    StatusOr<std::unique_ptr<EdgeTpuDelegate>> opened = EdgeTpuDelegate::Open(device->name);
    delegate = std::move(*opened);
    return opened.status();
  }
};

BasicEngine::BasicEngine(const std::string& model_path, const std::string& device_path, int num_threads)
    : model_path_(model_path) {
  try {
    status_ = Open(device_path, num_threads);
  } catch (const std::exception& error) {
    status_ = Named(Status(StatusCode::kBadModel, "opening it fails with ", error.what(), ". Check the file."));
  }
}

BasicEngine::BasicEngine(BasicEngine&&) noexcept = default;
BasicEngine& BasicEngine::operator=(BasicEngine&&) noexcept = default;
BasicEngine::~BasicEngine() = default;

Status BasicEngine::Open(const std::string& wanted_device, int num_threads) {
  if (num_threads < 0 || num_threads > kMostThreads) {
    return Status(StatusCode::kInvalidArgument, "num_threads is ", num_threads, ". Give 1 to ", kMostThreads, ".");
  }
  StatusOr<ModelFile> file = ReadModelFile(model_path_);
  CORAL_RETURN_IF_ERROR(file.status());
  if (!wanted_device.empty() && file->for_edgetpu == (wanted_device == "cpu")) {
    return Status(StatusCode::kInvalidArgument, model_path_, " cannot run on '", wanted_device, "': it is ",
                  file->for_edgetpu ? "compiled for the Edge TPU. Use the model that it was compiled from."
                                    : "not compiled for the Edge TPU. Run edgetpu_compiler on it, or name no device.");
  }
  auto runtime = std::make_unique<Runtime>();
  runtime->file = std::move(*file);
  runtime->threads =
      num_threads ? num_threads : std::clamp(std::thread::hardware_concurrency(), 1u, kMostDefaultThreads);
  if (runtime->file.for_edgetpu) {
    if (const Status failure = runtime->OpenDevice(wanted_device); !failure.ok()) {
      return Status(failure.code(), model_path_, " needs an Edge TPU: ", failure);
    }
  }
  CORAL_RETURN_IF_ERROR(Named(runtime->Compile()));
  device_path_ = runtime->device ? runtime->device->name : "cpu";
  inputs_ = runtime->model->inputs();
  outputs_ = runtime->model->outputs();
  runtime_ = std::move(runtime);
  return {};
}

StatusOr<Outputs> BasicEngine::RunInference(const InputView& input) { return RunInferenceWithInputs({input}); }

StatusOr<Outputs> BasicEngine::RunInferenceWithInputs(const std::vector<InputView>& inputs) {
  Outputs outputs;
  std::vector<float*> destinations;
  for (const TensorInfo& tensor : outputs_) destinations.push_back(outputs.emplace_back(tensor.size()).data());
  CORAL_RETURN_IF_ERROR(RunInferenceInto(inputs, destinations.data()));
  return outputs;
}

Status BasicEngine::RunInferenceInto(const std::vector<InputView>& inputs, float* const* destinations) {
  if (!runtime_) return status_.ok() ? Status(StatusCode::kInvalidArgument, "the engine was moved from.") : status_;
  if (inputs.size() != inputs_.size()) {
    return Status(StatusCode::kInvalidArgument, model_path_, " takes ", inputs_.size(), " inputs, and got ",
                  inputs.size(), ". Give one for each.");
  }
  const std::lock_guard lock(runtime_->mutex);
  CompiledModel& model = *runtime_->model;
  const auto started = std::chrono::steady_clock::now();
  for (size_t index = 0; index < inputs.size(); ++index) {
    CORAL_RETURN_IF_ERROR(Named(WriteInput(inputs[index], inputs_[index], model.input_data(index))));
  }
  CORAL_RETURN_IF_ERROR(Named(model.Invoke()));
  for (size_t index = 0; index < outputs_.size(); ++index) {
    Dequantize(outputs_[index], model.output_data(index), destinations[index]);
  }
  runtime_->milliseconds = std::chrono::duration<float, std::milli>(std::chrono::steady_clock::now() - started).count();
  return {};
}

Status BasicEngine::ResetState() {
  if (!runtime_ || !runtime_->file.has_state) return status_;
  // LiteRT's C interface has no reset.
  const std::lock_guard lock(runtime_->mutex);
  return Named(runtime_->Compile());
}

std::vector<int> BasicEngine::get_input_tensor_shape() const {
  return inputs_.empty() ? std::vector<int>() : inputs_[0].shape;
}

std::vector<size_t> BasicEngine::get_all_output_tensors_sizes() const {
  std::vector<size_t> sizes;
  for (const TensorInfo& tensor : outputs_) sizes.push_back(tensor.size());
  return sizes;
}

float BasicEngine::get_inference_time() const { return runtime_ ? runtime_->milliseconds.load() : 0; }

void BasicEngine::Refuse(const std::string& reason) {
  if (!status_.ok()) return;
  status_ = Status(StatusCode::kInvalidArgument, model_path_, " ", reason, ". BasicEngine runs any model.");
  runtime_.reset();
  inputs_.clear();
  outputs_.clear();
}

Status BasicEngine::Named(const Status& status) const {
  return status.ok() ? status : Status(status.code(), model_path_, ": ", status);
}

}  // namespace coral
