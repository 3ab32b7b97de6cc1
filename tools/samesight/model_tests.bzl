"""Tests of models, decoders, runners and the commands that run a model."""

load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

_BOTH = ["cpu", "gpu"]
_FRAMEWORKS = [":all_runners", ":testing"]

# Importing torch takes seconds, so the files that need it are in few targets.
_BUILDING = [
    "runners/agreement_test.py",
    "runners/builds_test.py",
]
_PARITY = ["decoding_share", "makers_parity", "yolo_parity"]
_REAL_ARCHITECTURES = [
    "models/hugging_face_test.py",
    "runners/torchvision_test.py",
]

def model_tests(name = "model_tests"):
    """Declares the targets.

    Args:
      name: A suite of those that run on a CPU and are not manual.
    """
    device_test(
        name = "decoding_test",
        size = "small",
        srcs = native.glob(["decoders/*_test.py"], exclude = ["decoders/published_test.py"]) + ["sides/pipeline_test.py"],
        deps = [":testing"],
    )

    # Without torch, which shows that ONNX files need none.
    device_test(
        name = "onnx_test",
        srcs = [
            "base/telemetry_test.py",
            "commands/run_test.py",
            "models/onnx_file_test.py",
            "onnx_tools/precision_test.py",
            "runners/winograd_test.py",
            "sides/decoding_test.py",
            "sides/slots_test.py",
        ],
        deps = [
            ":testing",
            "@pypi//onnx",
            "@pypi//onnx_ir",
            "@pypi//onnxruntime",
            "@pypi//openvino",
        ],
    )

    device_test(
        name = "runners_test",
        timeout = "long",
        srcs = _BUILDING + [
            "runners/choice_test.py",
            "runners/rewrites_test.py",
            "runners/torch_support_test.py",
        ],
        devices = _BOTH,
        deps = _FRAMEWORKS,
    )

    device_test(
        name = "isolated_test",
        long = True,
        timeout = "long",
        srcs = ["benchmarks/__init__.py", "benchmarks/overhead.py", "runners/isolated_test.py"],
        deps = _FRAMEWORKS,
    )

    device_test(
        name = "hooks_test",
        srcs = ["sides/programs/hooks_test.py"],
        deps = _FRAMEWORKS + ["//edgetpu/fixtures"],
    )

    device_test(
        name = "layers_test",
        srcs = native.glob(["diagnosis/causes/network/*_test.py", "diagnosis/layers/*_test.py"]),
        deps = _FRAMEWORKS,
    )

    device_test(
        name = "models_test",
        timeout = "long",
        srcs = _REAL_ARCHITECTURES + [
            "benchmarks/yolo_parity_test.py",
            "commands/bench_test.py",
            "commands/check_test.py",
            "commands/doctor_test.py",
            "models/loading_test.py",
            "models/torch_module_test.py",
            "sides/identity_test.py",
            "sides/reading_test.py",
        ],
        devices = _BOTH,
        deps = _FRAMEWORKS + [":parity", "//trt"],
    )

    device_test(
        name = "pretrained_test",
        srcs = ["models/pretrained_test.py"],
        needs = ["detr", "resnet"],
        deps = _FRAMEWORKS,
    )

    native.test_suite(
        name = name,
        tests = [":decoding_test", ":models_test", ":onnx_test", ":pretrained_test", ":runners_test"],
    )

    device_test(
        name = "runners_long_test",
        timeout = "eternal",
        srcs = _BUILDING + _REAL_ARCHITECTURES + ["commands/bench_test.py", "diagnosis/layers/finding_test.py"],
        devices = _BOTH,
        manual = True,
        deps = _FRAMEWORKS,
    )

    device_test(
        name = "pretrained_long_test",
        timeout = "eternal",
        srcs = ["models/pretrained_test.py"],
        manual = True,
        needs = ["detr", "resnet"],
        deps = _FRAMEWORKS,
    )

    benchmark(
        name = "overhead",
        srcs = ["benchmarks/overhead.py", "benchmarks/__init__.py"],
        tags = ["manual"],
        deps = [":all_runners"],
    )

    py_library(
        name = "parity",
        srcs = ["benchmarks/{}.py".format(each) for each in _PARITY + ["apart"]],
        data = ["benchmarks/makers_parity_child.py", "benchmarks/yolo_parity_child.py"],
        deps = [":all_runners", ":published", "//edgetpu", "//npu_ops/kernels:arrays", "//tools/testkit:peers"],
    )

    # Programs and not tests, since they install Ultralytics from the network, or take a model.
    for each in _PARITY:
        benchmark(
            name = each,
            srcs = ["benchmarks/{}.py".format(each)],
            needs = ["public_data"] if each == "makers_parity" else [],
            tags = ["manual"],
            deps = [":parity"],
        )
