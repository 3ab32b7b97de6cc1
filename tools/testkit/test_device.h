#ifndef TOOLS_TESTKIT_TEST_DEVICE_H_
#define TOOLS_TESTKIT_TEST_DEVICE_H_

#include <cstdlib>
#include <iostream>
#include <string>

namespace samesight {

// The device that device_test made this target for: "cpu", "gpu", "edgetpu" or "npu".
inline std::string TestDevice() {
  const char* device = std::getenv("SAMESIGHT_TEST_DEVICE");
  return device ? device : "cpu";
}

// If it is not, this says so.
inline bool TestDeviceIsThere() {
  const std::string device = TestDevice();
  if (device == "cpu" || std::system(R"("$SAMESIGHT_TEST_DEVICE_PROBE" "$SAMESIGHT_TEST_DEVICE")") == 0) return true;
  std::cerr << "The " << device << " tests were asked for, but this machine has no " << device << ".\n";
  return false;
}

}  // namespace samesight

#endif  // TOOLS_TESTKIT_TEST_DEVICE_H_
