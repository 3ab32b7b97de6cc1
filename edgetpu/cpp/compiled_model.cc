#include "edgetpu/cpp/compiled_model.h"

#if defined(_WIN32)
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace coral {
namespace {

using litert::Handle;

// XNNPACK reads up to this far past a tensor's end, and TFLite wants half of it as the alignment.
constexpr size_t kSlack = 128;
constexpr int kSilent = 4;
constexpr size_t kLongestQuote = 300;

struct Memory {
  std::shared_ptr<void> data;
  size_t size = 0;
};

Memory Allocated(size_t bytes) {
  const size_t padded = (bytes / kSlack + 2) * kSlack;
  void* data = bytes < kMaxModelBytes ? ::operator new(padded, std::align_val_t(kSlack), std::nothrow) : nullptr;
  const auto free = [](void* start) { ::operator delete(start, std::align_val_t(kSlack)); };
  return data ? Memory{{std::memset(data, 0, padded), free}, bytes} : Memory{};
}

// As many addresses as the largest tensor takes, or as the system gives. Only the pages that are written cost memory.
Memory Reserved(size_t least_bytes) {
  for (size_t size = kMaxModelBytes; size > least_bytes + kSlack; size /= 2) {
#if defined(_WIN32)
    void* data = VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (data) return {{data, [](void* mapped) { VirtualFree(mapped, 0, MEM_RELEASE); }}, size - kSlack};
#else
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data != MAP_FAILED) return {{data, [size](void* mapped) { munmap(mapped, size); }}, size - kSlack};
#endif
  }
  return {};
}

std::vector<int> ShapeOf(const litert::Layout& layout) {
  return {layout.dimensions, layout.dimensions + std::min<int>(layout.rank, litert::kMaxRank)};
}

litert::Code AddToml(const litert::Api& api, Handle options, const char* name, const std::string& toml) {
  Handle opaque = nullptr;
  const litert::Code failure = api.CreateOpaqueOptions(name, strdup(toml.c_str()), std::free, &opaque);
  return failure ? failure : api.AddOpaqueOptions(options, opaque);
}

// LiteRT's loader refuses variable, intermediate and sparse tensors, which an LSTM or a pruned model has. Its
// interpreter runs them, and reads the same bytes anew. So they are hidden while the loader looks.
class ExoticTensorsHidden {
 public:
  explicit ExoticTensorsHidden(ModelFile& file) : file_(file) {
    for (const size_t at : file.exotic_bytes) kept_.push_back(file.bytes[at]);
    for (const size_t at : file.exotic_bytes) file.bytes[at] = 0;
  }
  ~ExoticTensorsHidden() {
    for (size_t index = 0; index < kept_.size(); ++index) file_.bytes[file_.exotic_bytes[index]] = kept_[index];
  }

 private:
  ModelFile& file_;
  std::vector<char> kept_;
};

}  // namespace

#define CORAL_CALL(function, ...)                                                                    \
  if (const litert::Code code = api_.function(__VA_ARGS__))                                          \
  return Status(StatusCode::kBadModel, "LiteRT's " #function " fails with code ", code, TakeErrors(), \
                ". Convert the model again, with TFLite's built-in operators and fixed shapes.")

StatusOr<std::unique_ptr<CompiledModel>> CompiledModel::Create(ModelFile& file, EdgeTpuDelegate* delegate,
                                                               int threads) {
  const StatusOr<const litert::Api*> api = litert::Load();
  CORAL_RETURN_IF_ERROR(api.status());
  std::unique_ptr<CompiledModel> model(new CompiledModel(**api));
  CORAL_RETURN_IF_ERROR(model->Compile(file, delegate, threads));
  if (!file.may_compute_shapes) return model;
  // One that cannot be run on zeros can still be looked at, and says what is wrong when it is run.
  if (!model->Run().ok()) return model;
  StatusOr<std::vector<std::vector<int>>> shapes = model->OutputShapes();
  CORAL_RETURN_IF_ERROR(shapes.status());
  if (file.has_state) {
    model.reset(new CompiledModel(**api));
    CORAL_RETURN_IF_ERROR(model->Compile(file, delegate, threads));
  }
  for (size_t index = 0; index < shapes->size(); ++index) model->outputs_.tensors[index].shape = (*shapes)[index];
  return model;
}

Status CompiledModel::Compile(ModelFile& file, EdgeTpuDelegate* delegate, int threads) {
  may_compute_shapes_ = file.may_compute_shapes;
  using Option = litert::IntegerOption;
  Option settings[] = {{Option::kAutoRegisteredAccelerators, {}}, {Option::kMinLoggerSeverity, {}}};
  settings[0].value.integer = litert::kCpu;
  settings[1].value.integer = kSilent;
  Handle environment = nullptr, model = nullptr, options = nullptr, compiled = nullptr;
  CORAL_CALL(CreateEnvironment, std::size(settings), settings, &environment);
  environment_.reset(environment, api_.DestroyEnvironment);
  {
    const ExoticTensorsHidden hidden(file);
    CORAL_CALL(CreateModelFromBuffer, environment, file.bytes.data(), file.bytes.size(), &model);
  }
  model_.reset(model, api_.DestroyModel);
  CORAL_CALL(CreateOptions, &options);
  options_.reset(options, api_.DestroyOptions);
  CORAL_CALL(SetOptionsHardwareAccelerators, options, litert::kCpu);
  // The first name is 2.4's and the second 2.2's. LiteRT ignores one that it does not know.
  const std::string cpu = "num_threads = " + std::to_string(threads) + "\n";
  if (AddToml(api_, options, "cpu_options", cpu) || AddToml(api_, options, "xnnpack", cpu) ||
      AddToml(api_, options, "runtime_options_string", "error_reporter_mode = 2\n") ||
      (delegate && EdgeTpuDelegate::Register(api_, environment))) {
    return Status(StatusCode::kMismatch, "LiteRT refuses its options. Install ai-edge-litert 2.2 to 2.4.");
  }
  const litert::Code failure = delegate ? delegate->Compile(api_, environment, model, options, &compiled)
                                        : api_.CreateCompiledModel(environment, model, options, &compiled);
  if (!failure) compiled_.reset(compiled, api_.DestroyCompiledModel);
  if (delegate) CORAL_RETURN_IF_ERROR(delegate->status());
  if (!failure) return Describe();
  return Status(StatusCode::kBadModel, "LiteRT cannot compile it (code ", failure, "). ",
                delegate ? "Compile it again, with the edgetpu_compiler that fits your libedgetpu."
                         : "Convert it again, with TFLite's built-in operators alone.");
}

Status CompiledModel::Describe() {
  Handle signature = nullptr, tensor = nullptr;
  size_t inputs = 0, outputs = 0;
  const char* name = nullptr;
  CORAL_CALL(GetModelSignature, model_.get(), 0, &signature);
  CORAL_CALL(GetNumSignatureInputs, signature, &inputs);
  CORAL_CALL(GetNumSignatureOutputs, signature, &outputs);
  if (inputs == 0 || outputs == 0) {
    return Status(StatusCode::kBadModel, "it has no input or no output. Convert it again.");
  }
  // The file gives no shape for the outputs of SSD's last operator.
  std::vector<litert::Layout> layouts(outputs);
  if (api_.GetCompiledModelOutputTensorLayouts(compiled_.get(), 0, outputs, layouts.data(), true)) {
    const std::string errors = TakeErrors();
    // As in TFLite, a model with an unknown custom operator can be opened and looked at, and fails when it is run.
    if (errors.find("unresolved custom op") == std::string::npos) {
      return Status(StatusCode::kBadModel, "LiteRT cannot prepare it", errors, ". Convert it again, with fixed shapes.");
    }
    layouts.clear();
  }
  for (size_t index = 0; index < inputs; ++index) {
    CORAL_CALL(GetSignatureInputName, signature, index, &name);
    CORAL_CALL(GetSignatureInputTensorByIndex, signature, index, &tensor);
    CORAL_RETURN_IF_ERROR(AddTensor(inputs_, name, tensor, nullptr));
  }
  for (size_t index = 0; index < outputs; ++index) {
    CORAL_CALL(GetSignatureOutputName, signature, index, &name);
    CORAL_CALL(GetSignatureOutputTensorByIndex, signature, index, &tensor);
    CORAL_RETURN_IF_ERROR(AddTensor(outputs_, name, tensor, layouts.empty() ? nullptr : &layouts[index]));
  }
  return {};
}

Status CompiledModel::AddTensor(Side& side, const char* name, Handle tensor, const litert::Layout* layout) {
  litert::TensorType type{};
  litert::Quantization quantization{};
  int quantized_by = 0;
  CORAL_CALL(GetRankedTensorType, tensor, &type);
  CORAL_CALL(GetQuantizationTypeId, tensor, &quantized_by);
  if (quantized_by == litert::kPerTensor) CORAL_CALL(GetPerTensorQuantization, tensor, &quantization);
  if (layout) type.layout = *layout;
  TensorInfo info{name, ElementType(type.element_type), ShapeOf(type.layout), quantization.scale,
                  int(quantization.zero_point)};
  if (SizeOf(info.type) == 0 || quantized_by > litert::kPerTensor) {
    return Status(StatusCode::kBadModel, "'", name,
                  "' is not float32, bool or a plain integer type with one scale. Convert it with such ends.");
  }
  const size_t bytes = info.size() * SizeOf(info.type);
  // LiteRT writes an output without asking whether its buffer has room.
  const Memory memory = may_compute_shapes_ && &side == &outputs_ ? Reserved(bytes) : Allocated(bytes);
  if (!memory.data) return Status(StatusCode::kBadModel, "there is no memory for '", name, "'. Use a smaller model.");
  side.memory.push_back(memory.data);
  Handle buffer = nullptr;
  CORAL_CALL(CreateTensorBufferFromHostMemory, &type, memory.data.get(), memory.size, nullptr, &buffer);
  side.owned_buffers.emplace_back(buffer, api_.DestroyTensorBuffer);
  side.buffers.push_back(buffer);
  side.tensors.push_back(std::move(info));
  return {};
}

StatusOr<std::vector<std::vector<int>>> CompiledModel::OutputShapes() {
  std::vector<litert::Layout> layouts(outputs().size());
  CORAL_CALL(GetCompiledModelOutputTensorLayouts, compiled_.get(), 0, layouts.size(), layouts.data(), false);
  std::vector<std::vector<int>> shapes;
  for (const litert::Layout& layout : layouts) shapes.push_back(ShapeOf(layout));
  return shapes;
}

Status CompiledModel::Invoke() {
  CORAL_RETURN_IF_ERROR(Run());
  if (!may_compute_shapes_) return {};
  const StatusOr<std::vector<std::vector<int>>> shapes = OutputShapes();
  CORAL_RETURN_IF_ERROR(shapes.status());
  for (size_t index = 0; index < shapes->size(); ++index) {
    if ((*shapes)[index] == outputs()[index].shape) continue;
    return Status(StatusCode::kRunFailed, "the shape of its output '", outputs()[index].name,
                  "' changes with its input. Convert it again, with outputs that are padded to a fixed size.");
  }
  return {};
}

Status CompiledModel::Run() {
  const litert::Code failure = api_.RunCompiledModel(compiled_.get(), 0, inputs_.buffers.size(), inputs_.buffers.data(),
                                                     outputs_.buffers.size(), outputs_.buffers.data());
  if (!failure) return {};
  return Status(StatusCode::kRunFailed, "it fails when it is run", TakeErrors(),
                ". Check the input, and that the model has built-in operators and fixed shapes.");
}

// What TFLite has reported since the last call, in brackets, or nothing.
std::string CompiledModel::TakeErrors() {
  char* messages = nullptr;
  if (!compiled_ || api_.CompiledModelGetErrorMessages(compiled_.get(), &messages) || !messages) return "";
  std::string text = std::string(messages).substr(0, kLongestQuote);
  api_.Free(messages);
  api_.CompiledModelClearErrors(compiled_.get());
  text.erase(std::min(text.find("See instructions"), text.size()));
  std::replace(text.begin(), text.end(), '\n', ' ');
  text.erase(text.find_last_not_of(" .") + 1);
  return text.empty() ? "" : " (" + text + ")";
}

}  // namespace coral
