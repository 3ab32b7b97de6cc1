// The numbers of the fields in TFLite's schema.fbs.

#ifndef EDGETPU_CPP_SCHEMA_H_
#define EDGETPU_CPP_SCHEMA_H_

#include <algorithm>

#include "edgetpu/cpp/flatbuffer_table.h"

namespace coral::schema {

struct Model {
  enum { kVersion, kOperatorCodes, kSubgraphs, kDescription, kBuffers, kMetadataBuffer, kMetadata, kSignatures };
};
struct OperatorCode {
  enum { kOldCode, kCustomCode, kVersion, kCode };
};
struct Subgraph {
  enum { kTensors, kInputs, kOutputs, kOperators, kName };
};
struct Tensor {
  enum { kShape, kType, kBuffer, kName, kQuantization, kIsVariable, kSparsity, kShapeSignature };
};
struct Quantization {
  enum { kMin, kMax, kScale, kZeroPoint, kDetailsType, kDetails, kDimension };
};
struct Operator {
  enum { kCode, kInputs, kOutputs, kOptionsType, kOptions, kCustomOptions, kMutating = 7, kIntermediates };
  enum { kLargeOffset = 9, kLargeSize, kMoreOptionsType, kMoreOptions };
};
struct Buffer {
  enum { kData, kOffset, kSize };
};
struct Signature {
  enum { kInputs, kOutputs, kKey, kSubgraph = 4 };
};
struct NamedIndex {
  enum { kName, kIndex };
};

// Of BuiltinOperator and of TensorType.
enum { kConv = 3, kDepthwiseConv = 4, kCast = 53, kIf = 118, kWhile = 119, kVariableHandle = 142 };
enum { kFloat32 = 0, kInt32 = 2, kInt64 = 4, kInt8 = 9 };

// Old files have only the old code, which stops at 127.
inline int BuiltinCode(const FlatTable& code) {
  return std::max<int>(code.Scalar<int8_t>(OperatorCode::kOldCode), code.Scalar<int32_t>(OperatorCode::kCode));
}

}  // namespace coral::schema

#endif  // EDGETPU_CPP_SCHEMA_H_
