load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")
load("//tools/bazel:kernels.bzl", "kernels")

kernels(
    name = "kernels",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
)

# Without torch. It is all that the harness needs for rotated boxes.
py_library(
    name = "arrays",
    srcs = glob(["*.py"]) + ["//npu_ops:__init__.py"],
    data = [":libkernels.so"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/samesight:light",
        "@pypi//mpmath",
    ],
)

device_test(
    name = "kernels_test",
    srcs = ["kernels_test.cc"],
    # LeakSanitizer needs ptrace, which sandboxes forbid.
    env = {"ASAN_OPTIONS": "detect_leaks=0"},
    deps = [":kernels_sanitized"],
)

# On the code as it ships. Arm needs it, since the Python tests don't run under qemu.
device_test(
    name = "optimised_test",
    srcs = ["kernels_test.cc"],
    copts = ["-O0"],
    manual = True,
    deps = [":kernels"],
)

filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//npu_ops:__pkg__"],
)
