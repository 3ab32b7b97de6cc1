load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

py_library(
    name = "edgetpu",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "benchmarks/**",
            "conftest.py",
        ],
    ),
    data = ["//edgetpu/cpp:libkernels.so"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/samesight",
        "@pypi//ai_edge_litert",
    ],
)

py_library(
    name = "for_tests",
    testonly = True,
    srcs = ["conftest.py"],
    deps = [
        ":edgetpu",
        "//edgetpu/fixtures",
    ],
)

_TESTS = glob(
    ["**/*_test.py"],
    exclude = ["public_models_test.py"],
)

device_test(
    name = "engines_test",
    srcs = _TESTS,
    devices = [
        "cpu",
        "edgetpu",
    ],
    deps = [
        ":for_tests",
        "//tools/testkit:toys",
        "@pypi//onnx_ir",
    ],
)

device_test(
    name = "public_models_test",
    srcs = ["public_models_test.py"],
    devices = [
        "cpu",
        "edgetpu",
    ],
    needs = ["public_data"],
    deps = [":for_tests"],
)

py_library(
    name = "benchmarks",
    srcs = glob(["benchmarks/*.py"]),
    deps = [
        ":edgetpu",
        "//tools/testkit:peers",
    ],
)

benchmark(
    name = "benchmark",
    srcs = ["benchmarks/speed.py"],
    needs = ["public_data"],
    deps = [":benchmarks"],
)

# Programs and not tests, since they install packages from the network.
benchmark(
    name = "parity",
    testonly = True,
    srcs = ["benchmarks/parity.py"] + _TESTS,
    needs = ["public_data"],
    tags = ["manual"],
    deps = [
        ":benchmarks",
        ":for_tests",
        "//tools/testkit:pytest_runtime",
    ],
)

benchmark(
    name = "from_pytorch",
    srcs = ["benchmarks/conversion.py"],
    needs = [
        "public_data",
        "resnet",
    ],
    tags = ["manual"],
    deps = [
        ":benchmarks",
        "//tools/samesight:all_runners",
        "@pypi//absl_py",
    ],
)

# For the test of what imports what.
filegroup(
    name = "sources",
    testonly = True,
    srcs = glob(["**/*.py"]) + [
        "//edgetpu/fixtures:sources",
        "//edgetpu/testing:sources",
    ],
    visibility = ["//tools/samesight:__pkg__"],
)
