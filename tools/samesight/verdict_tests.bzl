"""The tests of the verdict, its causes and the demo, and the benchmarks of their error rates."""

load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

_ON_REAL_RESULTS = ["diagnosis/causes/recorded_test.py", "tasks/detections/judging/real_results_test.py"]
_FIELD = "diagnosis/watching/field_test.py"
_REFERENCE_PROGRAMS = "diagnosis/watching/reference_programs_test.py"
_SAMPLING = "diagnosis/causes/sampling_test.py"

# buildifier: disable=unnamed-macro
def verdict_tests():
    """Declares them in the harness's package."""
    py_library(
        name = "rates",
        srcs = [
            "benchmarks/__init__.py",
            "benchmarks/faults.py",
            "benchmarks/gates.py",
            "benchmarks/recordings.py",
            "benchmarks/scale_sets.py",
        ],
        deps = [":samesight"],
    )
    py_library(
        name = "published",
        srcs = native.glob(["benchmarks/published/*.py"], exclude = ["**/*_test.py"]),
        deps = [":rates", "@pypi//onnx", "@pypi//onnx_ir", "@pypi//onnxruntime", "@pypi//scipy"],
    )
    for name in ("loss_fit", "verdict_rates"):
        benchmark(
            name = name,
            srcs = ["benchmarks/{}.py".format(name)],
            needs = ["public_data"],
            tags = ["manual"],
            deps = [":all_runners", ":published", "//edgetpu"],
        )
    device_test(
        name = "published_test",
        srcs = ["benchmarks/published/draws_test.py", "benchmarks/published/fitting_test.py", "diagnosis/views_test.py"],
        deps = [":published", ":testing"],
    )
    py_library(
        name = "fault_suite",
        srcs = [
            "benchmarks/cause_scores.py",
            "benchmarks/known_faults.py",
        ],
        deps = [":rates", "@pypi//pillow"],
    )
    benchmark(
        name = "cause_rates",
        srcs = ["benchmarks/cause_rates.py"],
        needs = ["detr", "public_data", "resnet"],
        tags = ["manual"],
        deps = [":all_runners", ":fault_suite", "//edgetpu"],
    )
    benchmark(
        name = "layer_rates",
        srcs = ["benchmarks/layer_rates.py"],
        needs = ["detr", "public_data", "resnet"],
        tags = ["manual"],
        deps = ["//detectors/benchmarks", "//edgetpu", "//trt"],
    )
    benchmark(
        name = "network_rates",
        srcs = ["benchmarks/network_rates.py"],
        needs = ["public_data"],
        tags = ["manual"],
        deps = [":all_runners", ":published", "//detectors/benchmarks", "//edgetpu"],
    )
    py_library(
        name = "scale",
        srcs = [
            "benchmarks/command.py",
            "benchmarks/scale.py",
            "benchmarks/scale_limits.py",
        ],
        deps = [":rates", "//detectors", "//edgetpu", "//trt"],
    )
    benchmark(
        name = "scale_benchmark",
        srcs = ["benchmarks/scale.py"],
        tags = ["manual"],
        deps = [":scale"],
    )
    device_test(
        name = "scale_test",
        srcs = ["benchmarks/scale_test.py", _SAMPLING],
        deps = [":scale"],
    )
    device_test(
        name = "causes_test",
        long = True,
        timeout = "long",
        srcs = ["commands/explain_test.py", "commands/hidden_differences_test.py"] + native.glob(
            ["diagnosis/causes/*_test.py", "tasks/detections/accuracy/*_test.py", "tasks/detections/causes/*_test.py"],
            exclude = _ON_REAL_RESULTS + [_SAMPLING],
        ),
        deps = [
            ":fault_suite",
            ":testing",
            "//npu_ops/kernels:arrays",
            "@pypi//onnx",
            "@pypi//onnxruntime",
            "@pypi//openvino",
        ],
    )
    device_test(
        name = "watching_test",
        long = True,
        timeout = "long",
        srcs = native.glob(["diagnosis/watching/*_test.py"], exclude = [_FIELD, _REFERENCE_PROGRAMS]),
        deps = [":testing", "@pypi//onnx", "@pypi//onnxruntime"],
    )
    device_test(
        name = "reference_programs_test",
        timeout = "long",
        srcs = [_REFERENCE_PROGRAMS],
        deps = [":testing", "@pypi//onnx", "@pypi//onnxruntime"],
    )
    benchmark(
        name = "explaining",
        srcs = ["benchmarks/explaining.py"],
        needs = ["public_data"],
        tags = ["manual"],
        deps = [":samesight", "@pypi//onnx", "@pypi//onnxruntime"],
    )
    device_test(
        name = "field_test",
        srcs = [_FIELD],
        long = True,
        needs = ["public_data"],
        deps = [":testing", "//edgetpu", "@pypi//ai_edge_litert", "@pypi//onnx", "@pypi//onnxruntime"],
    )
    device_test(
        name = "verdict_test",
        timeout = "long",
        srcs = native.glob(
            ["tasks/*/*_test.py", "tasks/detections/judging/*_test.py"],
            exclude = _ON_REAL_RESULTS + ["tasks/detections/*_test.py", "tasks/*/published_test.py"],
        ),
        deps = [":fault_suite", ":testing", "@pypi//onnx", "@pypi//onnxruntime", "@pypi//scikit_image"],
    )
    device_test(
        name = "zoo_test",
        long = True,
        srcs = native.glob(["decoders/published_test.py", "tasks/*/published_test.py"]),
        needs = ["public_data"],
        deps = [":all_runners", ":testing", "//edgetpu"],
    )
    device_test(
        name = "real_results_test",
        long = True,
        timeout = "long",
        srcs = _ON_REAL_RESULTS,
        needs = ["public_data"],
        deps = [":rates", "//edgetpu"],
    )
    device_test(
        name = "demo_test",
        size = "large",
        srcs = ["commands/demo_test.py"],
        long = True,
        needs = ["detr"],
        deps = [":all_runners"],
    )
