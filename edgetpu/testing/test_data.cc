#include "edgetpu/testing/test_data.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/flags/flag.h"
#include "gtest/gtest.h"

ABSL_FLAG(std::string, test_data_dir, "test_data", "The folder with the tests' models and images");

namespace coral {

std::string TestDataPath(const std::string& name) {
  return std::filesystem::path(absl::GetFlag(FLAGS_test_data_dir)) / name;
}

std::vector<std::string> GetAllModels() {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(TestDataPath(""), error)) {
    if (entry.path().extension() == ".tflite") names.push_back(entry.path().filename());
  }
  if (error) ADD_FAILURE() << "cannot list " << TestDataPath("") << ": " << error.message() << ". Set --test_data_dir.";
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<uint8_t> GetRandomInput(int size, uint32_t seed) { return GetRandomInput(std::vector<int>{size}, seed); }

std::vector<uint8_t> GetRandomInput(const std::vector<int>& shape, uint32_t seed) {
  int64_t size = 1;
  for (const int length : shape) {
    size *= length;
    if (size < 0 || size > INT32_MAX) {
      ADD_FAILURE() << "no input has the shape " << testing::PrintToString(shape) << ".";
      return {};
    }
  }
  // The standard fixes the generator's numbers, but not what a distribution makes of them.
  std::mt19937 generator(seed);
  std::vector<uint8_t> values(size);
  for (uint8_t& value : values) value = generator() >> 24;
  return values;
}

std::string GenerateRandomFilePath(const std::string& prefix, const std::string& suffix) {
  if ((prefix + suffix).find('/') != std::string::npos) {
    ADD_FAILURE() << "'" << prefix << "' and '" << suffix << "' are parts of a file's name. Leave out the '/'.";
    return "";
  }
  std::string path = testing::TempDir() + prefix + "XXXXXX" + suffix;
  const int file = mkstemps(path.data(), suffix.size());
  if (file < 0) {
    ADD_FAILURE() << "cannot create " << path << ": " << std::strerror(errno) << ".";
    return "";
  }
  close(file);
  return path;
}

}  // namespace coral
