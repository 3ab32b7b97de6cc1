load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")

_BOTH = [
    "cpu",
    "gpu",
]

py_library(
    name = "detectors",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "fixtures/**",
        ],
    ),
    visibility = ["//visibility:public"],
    deps = [
        "//detectors/kernels:binding",
        "//npu_ops",
        "//tools/samesight",
        "@pypi//safetensors",
        "@pypi//setuptools",
        "@pypi//torch",
    ],
)

alias(
    name = "benchmark",
    actual = "//detectors/benchmarks:speed",
    tags = ["manual"],
)

py_library(
    name = "fixtures",
    srcs = glob(["fixtures/*.py"]),
    data = glob(["fixtures/*.json"]),
    visibility = ["//detectors/benchmarks:__pkg__"],
    deps = [":detectors"],
)

_EVERYTHING = [
    ":fixtures",
    "//tools/samesight:all_runners",
]

device_test(
    name = "loading_test",
    srcs = [
        "config/config_test.py",
        "keypoints_test.py",
        "postprocessing_test.py",
        "preprocessing_test.py",
        "structures_test.py",
        "testing/helpers_test.py",
        "weights/weights_test.py",
    ],
    deps = _EVERYTHING,
)

device_test(
    name = "operators_test",
    srcs = [
        "compiler/cuda_graphs_test.py",
        "compiler/lowering_test.py",
        "compiler/mixed_precision_test.py",
        "model/semantics_test.py",
    ] + glob(["operators/*_test.py"]),
    devices = _BOTH,
    deps = [
        ":fixtures",
        "//tools/testkit:gpu_code",
        "@pypi//torchvision",
    ],
)

# In one target, so that they share a compilation.
_BUILDING = [
    "compiler/compiled_test.py",
    "default_predictor_test.py",
    "families_test.py",
    "harness/harness_test.py",
    "harness/layers_test.py",
    "onnx_export_test.py",
]

device_test(
    name = "compiled_test",
    timeout = "long",
    srcs = _BUILDING,
    devices = _BOTH,
    deps = _EVERYTHING,
)

device_test(
    name = "compiled_long_test",
    timeout = "eternal",
    srcs = _BUILDING + [
        "compiler/mixed_precision_test.py",
        "zoo_test.py",
    ],
    manual = True,
    deps = _EVERYTHING,
)

# For the test of what imports what.
filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]) + [
        "//detectors/benchmarks:sources",
        "//detectors/kernels:sources",
    ],
    visibility = ["//tools/samesight:__pkg__"],
)
