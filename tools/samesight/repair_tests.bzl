"""Tests and the benchmark of `samesight repair`."""

load("//tools/bazel:defs.bzl", "benchmark", "device_test")

def repair_tests(name = "repair_test"):
    """Declares the targets.

    Args:
      name: That of the test of ONNX files.
    """

    # Without torch, which shows that ONNX files need none.
    srcs = native.glob(["commands/repair*_test.py", "diagnosis/repair/*_test.py", "onnx_tools/int8/*_test.py"])
    deps = [":testing", "//edgetpu", "@pypi//onnx_ir", "@pypi//onnxruntime", "@pypi//openvino", "@pypi//pyyaml"]
    device_test(name = name, srcs = srcs, deps = deps)
    device_test(name = "repair_long_test", timeout = "long", srcs = srcs, manual = True, deps = deps + ["//trt:tensorrt_rtx"])

    device_test(
        name = "torch_precision_test",
        srcs = ["runners/torch_precision_test.py"],
        long = True,
        deps = [":all_runners", ":testing"],
    )

    # Programs and not tests, since they install the peers from the network.
    benchmark(
        name = "repair_int8",
        srcs = ["benchmarks/repair_int8.py", "benchmarks/repair_int8_child.py"],
        testonly = True,
        needs = ["public_data"],
        tags = ["manual"],
        deps = [":all_runners", ":published", "//edgetpu", "//tools/testkit:peers"],
    )
    benchmark(
        name = "repairs",
        srcs = ["benchmarks/repairs.py", "benchmarks/repair_graphs.py", "benchmarks/repairs_child.py"],
        testonly = True,
        needs = ["detr", "public_data", "resnet"],
        tags = ["manual"],
        deps = [":all_runners", ":fault_suite", ":testing", "//detectors/benchmarks", "//tools/testkit:peers", "//trt"],
    )
