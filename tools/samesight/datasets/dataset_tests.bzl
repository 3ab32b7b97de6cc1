"""Tests and the benchmarks of runs over whole data sets."""

load("//tools/bazel:defs.bzl", "benchmark", "device_test")

_ONNX = [":testing", "@pypi//onnx", "@pypi//onnxruntime"]
_RAY = ["@pypi//ray"]

def dataset_tests(name = "datasets_test"):
    """Declares the targets.

    Args:
      name: That of the tests that need no Ray.
    """
    device_test(
        name = name,
        srcs = native.glob(["datasets/*_test.py"], exclude = ["datasets/cluster_test.py"]) + ["base/urls_test.py"],
        deps = _ONNX + ["//edgetpu", "//trt", "@pypi//onnx_ir"],
    )

    for suffix, manual in (("test", False), ("long_test", True)):
        device_test(
            name = "cluster_" + suffix,
            srcs = ["datasets/cluster_test.py"],
            manual = manual,
            deps = _ONNX + _RAY,
        )

    benchmark(
        name = "dataset_benchmark",
        testonly = True,
        srcs = ["benchmarks/datasets.py", "benchmarks/command.py", "benchmarks/__init__.py"],
        deps = _ONNX + _RAY,
    )

    benchmark(
        name = "repeated_check",
        srcs = ["benchmarks/repeated_check.py", "benchmarks/command.py", "benchmarks/__init__.py"],
        tags = ["manual"],
        deps = [":all_runners"],
    )
