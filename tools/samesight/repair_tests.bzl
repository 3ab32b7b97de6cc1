"""Tests and the benchmark of `samesight repair`."""

load("//tools/bazel:defs.bzl", "benchmark", "device_test")

def repair_tests(name = "repair_test"):
    """Declares the targets.

    Args:
      name: That of the test of ONNX files.
    """

    # Without torch, which shows that ONNX files need none.
    device_test(
        name = name,
        srcs = native.glob(["commands/repair*_test.py", "diagnosis/repair/*_test.py", "onnx_tools/int8/*_test.py"]),
        deps = [":testing", "//edgetpu", "@pypi//onnx_ir", "@pypi//onnxruntime", "@pypi//openvino", "@pypi//pyyaml"],
    )

    device_test(
        name = "int8_tensorrt_long_test",
        srcs = ["onnx_tools/int8/quantiser_test.py"],
        manual = True,
        deps = [":testing", "//trt:tensorrt_rtx", "@pypi//onnx_ir", "@pypi//onnxruntime", "@pypi//openvino"],
    )

    for suffix, manual in (("test", False), ("long_test", True)):
        device_test(
            name = "torch_precision_" + suffix,
            srcs = ["runners/torch_precision_test.py"],
            manual = manual,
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
