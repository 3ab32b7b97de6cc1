load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

exports_files(
    ["__init__.py"],
    visibility = ["//npu_ops/kernels:__pkg__"],
)

py_library(
    name = "npu_ops",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "benchmarks/**",
            "fixtures/**",
        ],
    ),
    visibility = ["//visibility:public"],
    deps = [
        "//npu_ops/kernels:arrays",
        "@pypi//torch",
    ],
)

py_library(
    name = "fixtures",
    srcs = glob([
        "benchmarks/*.py",
        "fixtures/*.py",
    ]),
    data = glob(["fixtures/*.json"]),
    deps = [
        ":npu_ops",
        "//tools/testkit:peers",
    ],
)

benchmark(
    name = "benchmark",
    srcs = ["benchmarks/speed.py"],
    deps = [":fixtures"],
)

# A program and not a test, since it installs mmcv and Detectron2 from the network.
benchmark(
    name = "parity",
    srcs = ["benchmarks/parity.py"],
    tags = ["manual"],
    deps = [":fixtures"],
)

# These too install what they run on.
[
    benchmark(
        name = name,
        srcs = ["benchmarks/{}.py".format(name)],
        tags = ["manual"],
        deps = [
            ":fixtures",
            "//tools/bootstrap",
        ],
    )
    for name in [
        "older_torch",
        "patched",
    ]
]

_TESTS = glob(
    ["**/*_test.py"],
    exclude = [
        "harness_test.py",
        "reported_pairs_test.py",
    ],
)

[
    device_test(
        name = name,
        timeout = "long",
        srcs = _TESTS,
        devices = [
            "cpu",
            "gpu",
            "npu",
        ],
        manual = manual,
        deps = [
            ":fixtures",
            "//tools/testkit:gpu_code",
            "@pypi//onnx",
            "@pypi//onnxruntime",
            "@pypi//onnxscript",
            "@pypi//setuptools",
        ],
    )
    for name, manual in {
        "operators_long_test": True,
        "operators_test": False,
    }.items()
]

device_test(
    name = "reported_pairs_test",
    srcs = ["reported_pairs_test.py"],
    needs = ["public_data"],
    deps = [":fixtures"],
)

device_test(
    name = "harness_test",
    size = "small",
    srcs = ["harness_test.py"],
    deps = [
        "//npu_ops/kernels:arrays",
        "//tools/samesight",
    ],
)

# For the test of what imports what.
filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]) + ["//npu_ops/kernels:sources"],
    visibility = ["//tools/samesight:__pkg__"],
)
