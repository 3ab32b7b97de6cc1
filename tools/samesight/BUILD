load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")
load(":datasets/dataset_tests.bzl", "dataset_tests")
load(":format_tests.bzl", "format_tests")
load(":gate/gate_tests.bzl", "gate_tests")
load(":model_tests.bzl", "model_tests")
load(":repair_tests.bzl", "repair_tests")
load(":stack.bzl", "stack")
load(":verdict_tests.bzl", "verdict_tests")

# `samesight` and `samesight.plugin`, which import each of their names when it is first used.
py_library(
    name = "entry",
    srcs = ["__init__.py"] + glob(
        ["plugin/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = ["//tools:import_root"],
)

stack()

# For code that takes only errors, files, limits and the cache from `samesight.plugin`.
alias(
    name = "light",
    actual = ":base_layer",
    visibility = ["//visibility:public"],
)

# The harness with its light dependencies. A target that runs models adds its frameworks.
py_library(
    name = "samesight",
    srcs = ["__main__.py"],
    visibility = ["//visibility:public"],
    deps = [":cli_layer"],
)

# What `--on compiled` needs for ONNX. It is apart, so that other targets do not wait for its kernels.
py_library(
    name = "cpu_engine",
    data = ["//tools/samesight/engine/kernels:libkernels.so"],
    visibility = ["//visibility:public"],
    deps = [
        ":samesight",
        "@pypi//onnx",
        "@pypi//onnxruntime",
    ],
)

# What the `all` extra installs, but for Ray. Detectron2 models also need //detectors.
py_library(
    name = "all_runners",
    visibility = ["//visibility:public"],
    deps = [
        ":cpu_engine",
        "@pypi//executorch",
        "@pypi//flatbuffers",
        "@pypi//mnn",
        "@pypi//ncnn",
        "@pypi//onnxscript",
        "@pypi//openvino",
        "@pypi//pnnx",
        "@pypi//scikit_image",
        "@pypi//setuptools",
        "@pypi//timm",
        "@pypi//torch",
        "@pypi//torchvision",
        "@pypi//transformers",
    ],
)

benchmark(
    name = "benchmark",
    srcs = [
        "benchmarks/__init__.py",
        "benchmarks/peers.py",
        "benchmarks/speed.py",
    ],
    main = "benchmarks/speed.py",
    needs = ["detr"],
    deps = [":all_runners"],
)

benchmark(
    name = "cpu_speed",
    srcs = [
        "benchmarks/__init__.py",
        "benchmarks/cpu_speed.py",
    ],
    main = "benchmarks/cpu_speed.py",
    tags = ["manual"],
    deps = [
        ":all_runners",
        "//tools/testkit:peers",
    ],
)

py_library(
    name = "testing",
    testonly = True,
    srcs = glob(
        ["testing/**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    deps = [
        ":samesight",
        "//tools/testkit:toys",
        "@pypi//onnx",
        "@pypi//onnx_ir",
    ],
)

dataset_tests()

format_tests()

gate_tests()

model_tests()

repair_tests()

verdict_tests()

device_test(
    name = "engine_test",
    srcs = glob(["engine/*_test.py"]) + [
        "benchmarks/__init__.py",
        "benchmarks/cpu_speed.py",
        "benchmarks/cpu_speed_test.py",
        "runners/cpu_engine_test.py",
    ],
    data = ["//tools/samesight/testing/bf16_kernels:libkernels.so"],
    deps = [
        ":cpu_engine",
        ":testing",
        "//tools/testkit:peers",
        "@pypi//openvino",
    ],
)

device_test(
    name = "plugin_test",
    srcs = ["plugin/outside_test.py"],
    data = ["//:docs/plugins.md"],
    deps = [
        ":testing",
        "@pypi//onnx",
        "@pypi//onnx_ir",
        "@pypi//onnxruntime",
    ],
)

device_test(
    name = "stack_test",
    size = "small",
    srcs = ["stack_test.py"],
    data = [
        "stack.bzl",
        "//detectors:sources",
        "//edgetpu:sources",
        "//npu_ops:sources",
        "//trt:sources",
    ],
    deps = [":samesight"],
)
