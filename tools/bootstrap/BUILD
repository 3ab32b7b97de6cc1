load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")

py_library(
    name = "bootstrap",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    visibility = [
        "//npu_ops:__pkg__",
        "//tools/installs:__pkg__",
        "//tools/remote:__pkg__",
        "//tools/testkit:__pkg__",
    ],
    deps = [
        "//tools:import_root",
        "@pypi//packaging",
    ],
)

device_test(
    name = "bootstrap_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    deps = [":bootstrap"],
)
