load("@rules_python//python:defs.bzl", "py_library")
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

filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//npu_ops:__pkg__"],
)
