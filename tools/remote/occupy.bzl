"""Tests that `grid check` watches the scheduler with."""

load("//tools/bazel:devices.bzl", "ACCELERATORS", "device_attributes")

def occupy_tests(name):
    """Makes `NAME_DEVICE` for each device. It is sent where that device's tests are sent, but passes without it.

    Args:
      name: The prefix of the tests.
    """
    for device in ["cpu"] + ACCELERATORS:
        # Without `exclusive-if-local`, only the service can keep two runs apart, as it must for two clients.
        attrs = device_attributes(device, {}) | {"tags": [device, "manual"]}

        # buildifier: disable=native-sh-test (Bazel 7 has it built in, and rules_shell would be one more module.)
        native.sh_test(name = name + "_" + device, size = "small", srcs = ["occupy.sh"], **attrs)
