load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

_BOTH = [
    "cpu",
    "gpu",
]

# For the CPU. A target that builds or runs engines adds :tensorrt_rtx.
py_library(
    name = "trt",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "benchmarks/**",
            "conftest.py",
            "fixtures/**",
        ],
    ),
    data = ["graphs/detector.onnxtxt"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/samesight",
        "@pypi//onnx",
        "@pypi//onnx_ir",
        "@pypi//onnxruntime",
    ],
)

py_library(
    name = "tensorrt_rtx",
    visibility = ["//visibility:public"],
    deps = [
        ":trt",
        "@pypi//cuda_bindings",
        "@pypi//tensorrt_rtx_cu13",
    ],
)

py_library(
    name = "fixtures",
    srcs = glob(["fixtures/*.py"]) + ["conftest.py"],
    deps = [
        ":tensorrt_rtx",
        "@pypi//safetensors",
    ],
)

device_test(
    name = "predictor_test",
    srcs = glob(
        ["**/*_test.py"],
        exclude = [
            "**/public_*",
            "harness/detectors_test.py",
        ],
    ),
    devices = _BOTH,
    deps = [
        ":fixtures",
        "//tools/testkit:toys",
    ],
)

device_test(
    name = "mixed_precision_long_test",
    srcs = ["harness/mixed_precision_test.py"],
    manual = True,
    deps = [
        ":fixtures",
        "//tools/testkit:toys",
    ],
)

device_test(
    name = "public_models_test",
    srcs = glob(["**/public_*_test.py"]),
    devices = _BOTH,
    needs = [
        "public_data",
        "resnet",
    ],
    deps = [
        ":fixtures",
        "@pypi//segno",
    ],
)

# Only these tests join two backends.
_WITH_DETECTORS = [
    ":fixtures",
    "//detectors/benchmarks",
]

device_test(
    name = "detectors_test",
    srcs = ["harness/detectors_test.py"],
    devices = _BOTH,
    deps = _WITH_DETECTORS,
)

device_test(
    name = "detectors_long_test",
    timeout = "eternal",
    srcs = ["harness/detectors_test.py"],
    manual = True,
    needs = [
        "detr",
        "public_data",
    ],
    deps = _WITH_DETECTORS,
)

benchmark(
    name = "benchmark",
    srcs = glob(["benchmarks/*.py"]),
    main = "benchmarks/speed.py",
    needs = ["resnet"],
    deps = [
        ":fixtures",
        "//tools/testkit:peers",
        "@pypi//scikit_image",
    ],
)

# For the test of what imports what.
filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//tools/samesight:__pkg__"],
)
