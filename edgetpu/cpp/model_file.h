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
  // Rewritten, if LiteRT would not run them rightly as they are stored.
  std::vector<char> bytes;
  // Whether Coral's compiler has put its operator in it.
  bool for_edgetpu = false;
  // Whether a run leaves something behind for the next one.
  bool has_state = false;
  // With zeros in these places, it shows no variable, intermediate or sparse tensors.
  std::vector<size_t> exotic_bytes;
  // Whether the outputs' shapes may be known only once it has run, whatever the file declares.
  bool may_compute_shapes = false;
  // What CountMisreadFilters says of the file as it is stored.
  size_t misread_filters = 0;
};

// Reads a .tflite file, and checks every offset and index in it. LiteRT follows them unchecked.
StatusOr<ModelFile> ReadModelFile(const std::string& path);

}  // namespace coral

#endif  // EDGETPU_CPP_MODEL_FILE_H_
