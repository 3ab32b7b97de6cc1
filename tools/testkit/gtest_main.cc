// The program of every cc_test: gtest, once the target's device is known to be there.

#include <cstdlib>

#include "gmock/gmock.h"
#include "tools/testkit/test_device.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  return samesight::TestDeviceIsThere() ? RUN_ALL_TESTS() : EXIT_FAILURE;
}
