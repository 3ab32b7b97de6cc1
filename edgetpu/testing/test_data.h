// Files and inputs for tests.

#ifndef EDGETPU_TESTING_TEST_DATA_H_
#define EDGETPU_TESTING_TEST_DATA_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/flags/declare.h"

ABSL_DECLARE_FLAG(std::string, test_data_dir);

namespace coral {

// The file of this name under --test_data_dir. An absolute path stays as it is.
std::string TestDataPath(const std::string& name);

// The names of the .tflite files in --test_data_dir, sorted. The test fails if that cannot be read.
std::vector<std::string> GetAllModels();

// The same bytes for the same seed, on every machine.
std::vector<uint8_t> GetRandomInput(int size, uint32_t seed = 1);
std::vector<uint8_t> GetRandomInput(const std::vector<int>& shape, uint32_t seed = 1);

// Creates an empty file, for this user alone, in the tests' temporary folder. Nobody else can then take its name.
// If it cannot, the test fails and the path is empty.
std::string GenerateRandomFilePath(const std::string& prefix, const std::string& suffix);

}  // namespace coral

#endif  // EDGETPU_TESTING_TEST_DATA_H_
