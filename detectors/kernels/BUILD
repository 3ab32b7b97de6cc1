load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")
load("//tools/bazel:kernels.bzl", "kernels")

kernels(
    name = "kernels",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob([
        "*.h",
        "*.inc",
    ]),
)

py_library(
    name = "binding",
    srcs = glob(["*.py"]),
    # The layout of packed weights is a part of a compiled program's version.
    data = [
        "layout.h",
        ":libkernels.so",
    ],
    visibility = ["//detectors:__pkg__"],
    deps = [
        "//tools/samesight:light",
        "@pypi//torch",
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
    visibility = ["//detectors:__pkg__"],
)
