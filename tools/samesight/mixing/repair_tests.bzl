"""Tests and the benchmark of `samesight repair`."""

load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

def repair_tests(name = "repair_test"):
    """Declares the targets.

    Args:
      name: That of the test of ONNX files.
    """
    py_library(
        name = "mixing_fixtures",
        srcs = native.glob(["mixing/fixtures/*.py"]),
        visibility = ["//trt:__pkg__"],
        deps = ["@pypi//numpy", "@pypi//onnx"],
    )

    # Without torch, which shows that ONNX files need none.
    device_test(
        name = name,
        srcs = native.glob(["mixing/*_test.py"]) + ["commands/repair_test.py"],
        deps = [":mixing_fixtures", ":testing", "//trt", "@pypi//onnxscript", "@pypi//openvino"],
    )

    for suffix, manual in (("test", False), ("long_test", True)):
        device_test(
            name = "torch_mixing_" + suffix,
            srcs = ["runners/torch_mixing_test.py"],
            manual = manual,
            deps = [":all_runners", ":testing"],
        )

    # A program and not a test, since it installs the peers from the network.
    benchmark(
        name = "repairs",
        srcs = native.glob(["mixing/benchmarks/*.py"]),
        main = "mixing/benchmarks/repairs.py",
        needs = ["detr", "public_data", "resnet"],
        tags = ["manual"],
        deps = [":all_runners", ":fault_suite", "//detectors/benchmarks", "//tools/testkit:peers", "//trt"],
    )
