#include "edgetpu/cpp/model_file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "edgetpu/cpp/flatbuffer_table.h"
#include "edgetpu/cpp/rewriting.h"
#include "edgetpu/cpp/schema.h"

namespace coral {
namespace {

using namespace schema;

constexpr int kReshapeOptions = 17, kSqueezeOptions = 30, kOptionalTensor = -1;
constexpr size_t kMaxRank = 8;
// By TensorType. Strings, resources and packed types have none.
constexpr int kElementBytes[] = {4, 2, 4, 1, 8, 0, 1, 2, 8, 1, 8, 16, 8, 0, 0, 4, 2, 0, 2};

class Verifier {
 public:
  explicit Verifier(ModelFile& file) : file_(file), bytes_(file.bytes.data(), file.bytes.size()) {}

  bool Verify() {
    const FlatTable model(bytes_, bytes_.Follow(0));
    model.String(Model::kDescription);
    model.Vector(Model::kMetadataBuffer, 4);
    for (const FlatTable& buffer : model.Tables(Model::kBuffers)) CheckBuffer(buffer);
    // Buffer 0 stands for none, and need not be there.
    if (buffer_sizes_.empty()) buffer_sizes_.push_back(0);
    bytes_.Require(model.Has(Model::kBuffers));
    for (const FlatTable& code : model.Tables(Model::kOperatorCodes)) CheckCode(code);
    for (const FlatTable& subgraph : model.Tables(Model::kSubgraphs)) CheckSubgraph(subgraph);
    for (const FlatTable& entry : model.Tables(Model::kMetadata)) CheckNamedIndex(entry, buffer_sizes_.size());
    for (const FlatTable& signature : model.Tables(Model::kSignatures)) CheckSignature(signature);
    return !bytes_.damaged() && !tensor_counts_.empty();
  }

 private:
  void CheckBuffer(const FlatTable& buffer) {
    // A large model keeps its weights after the FlatBuffer. An offset of 1 is a placeholder.
    const uint64_t offset = buffer.Scalar<uint64_t>(Buffer::kOffset);
    const std::string_view data = buffer.Vector(Buffer::kData, 1);
    buffer_sizes_.push_back((offset > 1 ? bytes_.Slice(offset, buffer.Scalar<uint64_t>(Buffer::kSize)) : data).size());
  }

  void CheckCode(const FlatTable& code) {
    file_.for_edgetpu |= code.String(OperatorCode::kCustomCode) == "edgetpu-custom-op";
    const int builtin = BuiltinCode(code);
    file_.has_state |= builtin == kVariableHandle;
    file_.may_compute_shapes |= builtin == kIf || builtin == kWhile;
    ++codes_;
  }

  void CheckSubgraph(const FlatTable& subgraph) {
    const std::vector<FlatTable> tensors = subgraph.Tables(Subgraph::kTensors);
    tensor_counts_.push_back(tensors.size());
    subgraph.String(Subgraph::kName);
    for (const FlatTable& tensor : tensors) CheckTensor(tensor);
    CheckTensorIndices(subgraph, Subgraph::kInputs, 0);
    CheckTensorIndices(subgraph, Subgraph::kOutputs, 0);
    for (const FlatTable& each : subgraph.Tables(Subgraph::kOperators)) CheckOperator(each);
    if (tensor_counts_.size() > 1 || bytes_.damaged()) return;
    NoteIndices(subgraph.Integers(Subgraph::kInputs), tensors);
    for (const FlatTable& each : subgraph.Tables(Subgraph::kOperators)) {
      NoteIndices(each.Integers(Operator::kOutputs), tensors);
    }
  }

  // An operator that picks elements gives their indices, and one that is told a shape takes integers.
  void NoteIndices(const std::vector<int32_t>& computed, const std::vector<FlatTable>& tensors) {
    for (const int32_t index : computed) {
      const int type = tensors[index].Scalar<uint8_t>(Tensor::kType);
      file_.may_compute_shapes |= type == kInt32 || type == kInt64;
    }
  }

  void CheckTensor(const FlatTable& tensor) {
    tensor.String(Tensor::kName);
    if (tensor.Scalar<uint8_t>(Tensor::kIsVariable)) {
      file_.has_state = true;
      MarkExotic(tensor.Locate(Tensor::kIsVariable), 1);
    }
    if (tensor.Has(Tensor::kSparsity)) MarkExotic(tensor.Slot(Tensor::kSparsity), 2);
    const std::vector<int32_t> shape = tensor.Integers(Tensor::kShape);
    const size_t type = tensor.Scalar<uint8_t>(Tensor::kType), buffer = tensor.Scalar<uint32_t>(Tensor::kBuffer);
    const int element_bytes = type < std::size(kElementBytes) ? kElementBytes[type] : 0;
    double elements = 1;
    for (const int32_t length : shape) {
      bytes_.Require(length >= 0);
      elements *= length;
    }
    bytes_.Require(std::max(shape.size(), tensor.Integers(Tensor::kShapeSignature).size()) <= kMaxRank);
    bytes_.Require(elements * std::max(element_bytes, 1) < kMaxModelBytes && buffer < buffer_sizes_.size());
    if (!bytes_.damaged() && buffer_sizes_[buffer] > 0 && !tensor.Has(Tensor::kSparsity)) {
      bytes_.Require(buffer_sizes_[buffer] >= elements * element_bytes);
    }
    tensor.Table(Tensor::kSparsity);
    CheckQuantization(tensor.Table(Tensor::kQuantization));
  }

  void CheckQuantization(const FlatTable& quantization) {
    quantization.Vector(Quantization::kMin, 4);
    quantization.Vector(Quantization::kMax, 4);
    quantization.Table(Quantization::kDetails);
    const size_t scales = quantization.Vector(Quantization::kScale, 4).size() / 4;
    bytes_.Require(quantization.Vector(Quantization::kZeroPoint, 8).size() > 0 || scales == 0 ||
                   quantization.Has(Quantization::kDetails));
  }

  void CheckOperator(const FlatTable& each) {
    bytes_.Require(each.Scalar<uint32_t>(Operator::kCode) < codes_);
    CheckTensorIndices(each, Operator::kInputs, kOptionalTensor);
    CheckTensorIndices(each, Operator::kOutputs, 0);
    CheckTensorIndices(each, Operator::kIntermediates, 0);
    each.Vector(Operator::kCustomOptions, 1);
    for (const int field : {Operator::kMutating, Operator::kIntermediates}) {
      if (!each.Vector(field, 1).empty()) MarkExotic(each.Target(field), 4);
    }
    each.Table(Operator::kMoreOptions);
    const uint64_t offset = each.Scalar<uint64_t>(Operator::kLargeOffset);
    if (offset > 1) bytes_.Holds(offset, each.Scalar<uint64_t>(Operator::kLargeSize));
    const FlatTable options = each.Table(Operator::kOptions);
    const int kind = each.Scalar<uint8_t>(Operator::kOptionsType);
    if (kind == kReshapeOptions || kind == kSqueezeOptions) options.Vector(0, 4);
  }

  void CheckSignature(const FlatTable& signature) {
    signature.String(Signature::kKey);
    const size_t subgraph = signature.Scalar<uint32_t>(Signature::kSubgraph);
    bytes_.Require(subgraph < tensor_counts_.size());
    for (const int side : {Signature::kInputs, Signature::kOutputs}) {
      for (const FlatTable& entry : signature.Tables(side)) CheckNamedIndex(entry, tensor_counts_[subgraph]);
    }
  }

  void CheckNamedIndex(const FlatTable& entry, size_t count) {
    entry.String(NamedIndex::kName);
    bytes_.Require(entry.Has(NamedIndex::kName) && entry.Scalar<uint32_t>(NamedIndex::kIndex) < count);
  }

  void CheckTensorIndices(const FlatTable& table, int field, int lowest) {
    for (const int64_t index : table.Integers(field)) {
      bytes_.Require(index >= lowest && index < int64_t(tensor_counts_.back()));
    }
  }

  void MarkExotic(size_t at, size_t count) {
    while (count--) file_.exotic_bytes.push_back(at++);
  }

  ModelFile& file_;
  CheckedBytes bytes_;
  std::vector<size_t> buffer_sizes_, tensor_counts_;
  size_t codes_ = 0;
};

}  // namespace

StatusOr<ModelFile> ReadModelFile(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return Status(StatusCode::kNotFound, "cannot read ", path, ": ", error.message(), ". Check the path.");
  if (size >= kMaxModelBytes) {
    return Status(StatusCode::kBadModel, path, " is over the limit of 2 GB. Use a smaller model.");
  }
  std::ifstream stream(std::filesystem::path(path), std::ios::binary);  // On Windows, a path takes UTF-8.
  if (!stream) return Status(StatusCode::kNotFound, "cannot open ", path, ". Check its permissions.");
  char head[8] = {};
  stream.read(head, sizeof head);
  if (std::string_view(head + 4, 4) != "TFL3") {
    return Status(StatusCode::kBadModel, path, " is not a TFLite model. Convert the model, or download it again.");
  }
  ModelFile file;
  file.bytes.resize(size);
  bool sound = stream.seekg(0).read(file.bytes.data(), size) && Verifier(file).Verify();
  if (sound) file.misread_filters = CountMisreadFilters(file.bytes);
  if (sound && (file.may_compute_shapes || file.misread_filters)) {
    file.bytes = Rewritten(std::move(file.bytes), file.may_compute_shapes);
    file.exotic_bytes.clear();
    sound = Verifier(file).Verify();
  }
  if (!sound) {
    return Status(StatusCode::kBadModel, path,
                  " is truncated or damaged, or has a tensor of over 2 GB or 8 axes. Copy or convert it again.");
  }
  return file;
}

}  // namespace coral
