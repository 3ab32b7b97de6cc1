load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark")
load(":datasets/dataset_tests.bzl", "dataset_tests")
load(":format_tests.bzl", "format_tests")
load(":mixing/repair_tests.bzl", "repair_tests")
load(":model_tests.bzl", "model_tests")
load(":verdict_tests.bzl", "verdict_tests")

# The harness with its light dependencies. A target that runs models adds its frameworks.
py_library(
    name = "samesight",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "benchmarks/**",
            "conftest.py",
            "mixing/benchmarks/**",
            "mixing/fixtures/**",
            "testing/**",
        ],
    ),
    data = glob(["reports/page.*"]),
    visibility = ["//visibility:public"],
    deps = [
        "//tools:import_root",
        "@pypi//filelock",
        "@pypi//fsspec",
        "@pypi//numpy",
        "@pypi//pillow",
        "@pypi//platformdirs",
        "@pypi//psutil",
        "@pypi//pycocotools",
        "@pypi//pyyaml",
        "@pypi//scipy",
        "@pypi//tqdm",
    ],
)

# What the `all` extra installs, but for Ray. Detectron2 models also need //detectors.
py_library(
    name = "all_runners",
    visibility = ["//visibility:public"],
    deps = [
        ":samesight",
        "@pypi//onnx",
        "@pypi//onnxruntime",
        "@pypi//onnxscript",
        "@pypi//openvino",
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

py_library(
    name = "testing",
    testonly = True,
    srcs = glob(
        ["testing/**/*.py"],
        exclude = ["**/*_test.py"],
    ),
    visibility = ["//trt:__pkg__"],
    deps = [":samesight"],
)

dataset_tests()

format_tests()

model_tests()

repair_tests()

verdict_tests()
