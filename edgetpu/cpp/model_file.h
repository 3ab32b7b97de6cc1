#ifndef EDGETPU_CPP_MODEL_FILE_H_
#define EDGETPU_CPP_MODEL_FILE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "edgetpu/cpp/status.h"

namespace coral {

// FlatBuffers' own limit, and the most that one tensor may take.
inline constexpr size_t kMaxModelBytes = size_t{1} << 31;

struct ModelFile {
  std::vector<char> bytes;
  // Whether Coral's compiler has put its operator in it.
  bool for_edgetpu = false;
  // Whether a run leaves something behind for the next one.
  bool has_state = false;
  // With zeros in these places, it shows no variable, intermediate or sparse tensors.
  std::vector<size_t> exotic_bytes;
  // Of the outputs in which 1 stands for a length that the file leaves open, though it fixes the inputs' size.
  std::vector<std::vector<int32_t>> placeholder_shapes;
};

// Reads a .tflite file, and checks every offset and index in it. LiteRT follows them unchecked.
StatusOr<ModelFile> ReadModelFile(const std::string& path);

}  // namespace coral

#endif  // EDGETPU_CPP_MODEL_FILE_H_
