#ifndef TOOLS_TESTKIT_TEST_DEVICE_H_
#define TOOLS_TESTKIT_TEST_DEVICE_H_

#include <cstdlib>
#include <string>

namespace samesight {

// The device that device_test made this target for: "cpu", "gpu", "edgetpu" or "npu".
inline std::string TestDevice() {
  const char* device = std::getenv("SAMESIGHT_TEST_DEVICE");
  return device ? device : "cpu";
}

}  // namespace samesight

#endif  // TOOLS_TESTKIT_TEST_DEVICE_H_
