// The program of every cc_test: gtest, once the target's device is known to be there.

#include <cstdlib>
#include <iostream>
#include <string>

#include "gmock/gmock.h"
#include "tools/testkit/test_device.h"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const std::string device = samesight::TestDevice();
  if (device != "cpu" && std::system(R"("$SAMESIGHT_TEST_DEVICE_PROBE" "$SAMESIGHT_TEST_DEVICE")") != 0) {
    std::cerr << "The " << device << " tests were asked for, but this machine has no " << device << ".\n";
    return EXIT_FAILURE;
  }
  return RUN_ALL_TESTS();
}
