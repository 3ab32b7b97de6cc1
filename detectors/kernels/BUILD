load("@rules_python//python:defs.bzl", "py_library")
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

filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//detectors:__pkg__"],
)
