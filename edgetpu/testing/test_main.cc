// GoogleTest's program, which also takes Abseil's flags, such as --test_data_dir.

#include "absl/flags/parse.h"
#include "gmock/gmock.h"
#include "tools/testkit/test_device.h"

int main(int argc, char** argv) {
  // Parameterised tests are made when GoogleTest starts, and may call GetAllModels. So these flags come first.
  std::vector<char*> positional;
  std::vector<absl::UnrecognizedFlag> others;
  absl::ParseAbseilFlagsOnly(argc, argv, positional, others);
  testing::InitGoogleMock(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  return samesight::TestDeviceIsThere() ? RUN_ALL_TESTS() : EXIT_FAILURE;
}
