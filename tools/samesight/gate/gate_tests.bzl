"""Tests of recordings, the pytest plugin and baselines."""

load("//tools/bazel:defs.bzl", "device_test")

def gate_tests(name = "gate_test"):
    device_test(
        name = name,
        srcs = native.glob(["gate/*_test.py"]) + ["commands/baseline_test.py", "commands/slowdown_test.py"],
        deps = [":testing", "@pypi//onnx", "@pypi//onnxruntime", "@pypi//openvino"],
    )
