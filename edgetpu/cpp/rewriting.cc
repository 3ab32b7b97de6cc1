#include "edgetpu/cpp/rewriting.h"

#include <algorithm>
#include <map>

#include "edgetpu/cpp/preface.h"
#include "edgetpu/cpp/schema.h"

namespace coral {
namespace {

using namespace schema;

// A damaged shape must not ask for gigabytes of scales.
constexpr int kMostChannels = 1 << 20;

template <typename T>
void Overwrite(std::vector<char>& file, uint64_t at, T value) {
  std::memcpy(&file[at], &value, sizeof value);
}

// Gives each output that an operator computes a twin, which the operators use in its stead. The twins' indices follow
// those of the graph's tensors.
std::map<int32_t, int32_t> Twinned(std::vector<char>& file, const FlatTable& graph) {
  int32_t next_index = graph.Tables(Subgraph::kTensors).size();
  const std::vector<int32_t> outputs = graph.Integers(Subgraph::kOutputs);
  std::map<int32_t, int32_t> twins;
  for (const FlatTable& each : graph.Tables(Subgraph::kOperators)) {
    for (const int side : {Operator::kInputs, Operator::kOutputs}) {
      uint64_t at = each.Target(side);
      for (const int32_t index : each.Integers(side)) {
        const bool output = side == Operator::kOutputs && std::count(outputs.begin(), outputs.end(), index);
        if (output && !twins.count(index)) twins[index] = next_index++;
        at += 4;
        if (twins.count(index)) Overwrite(file, at, twins[index]);
      }
    }
  }
  return twins;
}

// What lies after the FlatBuffer is found by its distance from the file's start. 1 is a placeholder.
void Shift(std::vector<char>& file, const std::vector<FlatTable>& tables, int field, uint64_t by) {
  for (const FlatTable& table : tables) {
    if (const uint64_t at = table.Scalar<uint64_t>(field); at > 1) Overwrite(file, table.Locate(field), at + by);
  }
}

// The axis of the output's channels, by the filter's index.
std::map<int32_t, int> MisreadFilters(const FlatTable& graph, const std::vector<FlatTable>& codes) {
  const std::vector<FlatTable> tensors = graph.Tables(Subgraph::kTensors);
  std::map<int32_t, int> axes;
  for (const FlatTable& each : graph.Tables(Subgraph::kOperators)) {
    const int code = BuiltinCode(codes[each.Scalar<uint32_t>(Operator::kCode)]);
    const std::vector<int32_t> inputs = each.Integers(Operator::kInputs);
    if ((code != kConv && code != kDepthwiseConv) || inputs.size() < 2 || std::min(inputs[0], inputs[1]) < 0) continue;
    const FlatTable &input = tensors[inputs[0]], &filter = tensors[inputs[1]];
    const std::vector<int32_t> shape = filter.Integers(Tensor::kShape), input_shape = input.Integers(Tensor::kShape);
    if (input.Scalar<uint8_t>(Tensor::kType) != kFloat32 || filter.Scalar<uint8_t>(Tensor::kType) != kInt8) continue;
    if (shape.size() != 4 || filter.Has(Tensor::kSparsity)) continue;
    const int axis = code == kConv ? 0 : 3;
    const bool by_channel = code == kDepthwiseConv || (input_shape.size() == 4 && input_shape[3] != shape[3]);
    const std::vector<int32_t> scales = filter.Table(Tensor::kQuantization).Integers(Quantization::kScale);
    const bool all_equal = !scales.empty() && std::equal(scales.begin() + 1, scales.end(), scales.begin());
    const bool has_one_scale = code == kConv ? all_equal : scales.size() == 1;
    if (by_channel && has_one_scale && shape[axis] > 1 && shape[axis] <= kMostChannels) axes[inputs[1]] = axis;
  }
  return axes;
}

void WriteWithScaleRepeated(Preface& preface, size_t from, const FlatTable& filter, int axis) {
  const size_t tensor = preface.Table(from, Tensor::kQuantization + 1);
  for (const int field : {Tensor::kShape, Tensor::kName}) preface.Refer(tensor + field, filter.Target(field));
  preface.Set(tensor + Tensor::kType, kInt8);
  preface.Set(tensor + Tensor::kBuffer, filter.Scalar<uint32_t>(Tensor::kBuffer));
  const size_t quantization = preface.Table(tensor + Tensor::kQuantization, Quantization::kDimension + 1);
  const size_t channels = filter.Integers(Tensor::kShape)[axis];
  const uint32_t scale_bits = filter.Table(Tensor::kQuantization).Integers(Quantization::kScale)[0];
  const size_t scales = preface.Vector(quantization + Quantization::kScale, channels);
  for (size_t channel = 0; channel < channels; ++channel) preface.Set(scales + channel, scale_bits);
  // Unless two scales differ, tflite-runtime 2.14 runs a grouped convolution with tensors that it never set up.
  if (axis == 0) preface.Set(scales, scale_bits ^ 1);
  preface.WideVector(quantization + Quantization::kZeroPoint, channels);
  preface.Set(quantization + Quantization::kDimension, axis);
}

// The code of the copies follows `codes`.
void WriteGraph(Preface& preface, size_t from, const FlatTable& old, const std::vector<FlatTable>& codes,
                const std::map<int32_t, int>& filters, const std::map<int32_t, int32_t>& twins) {
  const std::vector<FlatTable> tensors = old.Tables(Subgraph::kTensors);
  const size_t graph = preface.Table(from, Subgraph::kName + 1);
  for (const int field : {Subgraph::kInputs, Subgraph::kOutputs, Subgraph::kName}) {
    preface.Refer(graph + field, old.Target(field));
  }
  const size_t first_tensor = preface.Vector(graph + Subgraph::kTensors, tensors.size() + twins.size());
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (filters.count(index)) {
      WriteWithScaleRepeated(preface, first_tensor + index, tensors[index], filters.at(index));
    } else {
      preface.Refer(first_tensor + index, tensors[index].at());
    }
  }
  size_t place = preface.Extended(graph + Subgraph::kOperators, old.Tables(Subgraph::kOperators), twins.size());
  for (const auto& [output, twin] : twins) {
    preface.Refer(first_tensor + twin, tensors[output].at());
    const size_t copy = preface.Table(place++, Operator::kOutputs + 1);
    preface.Set(copy + Operator::kCode, codes.size());
    preface.Set(preface.Vector(copy + Operator::kInputs, 1), twin);
    preface.Set(preface.Vector(copy + Operator::kOutputs, 1), output);
  }
}

}  // namespace

size_t CountMisreadFilters(const std::vector<char>& file) {
  CheckedBytes bytes(file.data(), file.size());
  const FlatTable model(bytes, bytes.Follow(0));
  const std::vector<FlatTable> codes = model.Tables(Model::kOperatorCodes);
  size_t count = 0;
  for (const FlatTable& graph : model.Tables(Model::kSubgraphs)) count += MisreadFilters(graph, codes).size();
  return count;
}

std::vector<char> Rewritten(std::vector<char> file, bool copy_outputs) {
  // In a damaged file, what is overwritten may also be part of something else. So it is read from a copy.
  const std::vector<char> original = file;
  CheckedBytes bytes(original.data(), original.size());
  const FlatTable model(bytes, bytes.Follow(0));
  const std::vector<FlatTable> codes = model.Tables(Model::kOperatorCodes), graphs = model.Tables(Model::kSubgraphs);

  Preface preface;
  const size_t root = preface.Table(Preface::kRoot, Model::kSignatures + 1);
  preface.Set(root + Model::kVersion, model.Scalar<uint32_t>(Model::kVersion));
  for (int field = Model::kDescription; field <= Model::kSignatures; ++field) {
    preface.Refer(root + field, model.Target(field));
  }
  const size_t cast = preface.Table(preface.Extended(root + Model::kOperatorCodes, codes, 1), OperatorCode::kCode + 1);
  preface.Set(cast + OperatorCode::kOldCode, kCast);
  preface.Set(cast + OperatorCode::kCode, kCast);
  const size_t first_graph = preface.Vector(root + Model::kSubgraphs, graphs.size());
  for (size_t index = 0; index < graphs.size(); ++index) {
    const auto twins = copy_outputs && index == 0 ? Twinned(file, graphs[0]) : std::map<int32_t, int32_t>();
    WriteGraph(preface, first_graph + index, graphs[index], codes, MisreadFilters(graphs[index], codes), twins);
  }

  const std::vector<char> start = preface.Finish();
  Shift(file, model.Tables(Model::kBuffers), Buffer::kOffset, start.size());
  for (const FlatTable& graph : graphs) {
    Shift(file, graph.Tables(Subgraph::kOperators), Operator::kLargeOffset, start.size());
  }
  file.insert(file.begin(), start.begin(), start.end());
  return file;
}

}  // namespace coral
