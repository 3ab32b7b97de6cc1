#include "tools/testkit/test_device.h"

#include <cstdlib>
#include <string>

#include "gmock/gmock.h"

namespace samesight {
namespace {

TEST(TestDevice, IsTheOneThatTheTargetIsNamedAfter) {
  const char* target = std::getenv("TEST_TARGET");
  ASSERT_NE(target, nullptr);
  const std::string suffix = TestDevice() == "cpu" ? "" : "_" + TestDevice();
  EXPECT_THAT(target, testing::EndsWith(":cc_device_test" + suffix));
}

}  // namespace
}  // namespace samesight
