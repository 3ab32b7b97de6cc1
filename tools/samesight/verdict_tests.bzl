"""The tests of the verdict and the demo, and the benchmark of the verdict's error rates."""

load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

# buildifier: disable=unnamed-macro
def verdict_tests():
    """Declares them in the harness's package."""
    py_library(
        name = "rates",
        srcs = [
            "benchmarks/__init__.py",
            "benchmarks/faults.py",
            "benchmarks/gates.py",
            "benchmarks/rates.py",
            "benchmarks/recordings.py",
        ],
        deps = [":samesight"],
    )
    benchmark(
        name = "verdict_rates",
        srcs = ["benchmarks/verdict_rates.py", "benchmarks/resnet_heads.py"],
        needs = ["detr", "public_data", "resnet"],
        tags = ["manual"],
        deps = [":all_runners", ":rates"],
    )
    device_test(
        name = "verdict_test",
        srcs = native.glob(["verdict/*_test.py"], exclude = ["verdict/real_results_test.py"]) + ["benchmarks/rates_test.py"],
        deps = [":rates", ":testing"],
    )
    device_test(
        name = "real_results_test",
        srcs = ["verdict/real_results_test.py"],
        needs = ["public_data"],
        deps = [":rates"],
    )
    device_test(
        name = "demo_test",
        size = "large",
        srcs = ["commands/demo_test.py"],
        needs = ["detr"],
        deps = [":all_runners"],
    )
