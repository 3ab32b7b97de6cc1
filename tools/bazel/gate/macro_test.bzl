"""Checks the targets that samesight_test declares. check_example and forms_test.py run such targets."""

load("@bazel_skylib//lib:unittest.bzl", "loadingtest")
load(":macro.bzl", "samesight_test")

_ONNX = ["onnx", "runtime"]
_PACKAGES = {
    "app_program": _ONNX + ["onnx_ir", "onnxruntime"],
    "binary.update": ["runtime"],
    "binary_program_gpu": ["runtime"],
    "file.update": _ONNX + ["onnx_ir", "onnxruntime"],
    "file_onnxruntime_fp16_gpu": _ONNX + ["onnx_ir", "onnxruntime", "onnxscript"],
    "file_openvino": _ONNX + ["openvino"],
    "file_tensorrt_fp16": _ONNX + ["tensorrt_rtx"],
    "function_openvino": ["onnxscript", "openvino", "runtime", "safetensors", "torch"],
    "port.update": ["edgetpu", "runtime", "timm", "torch", "torchvision", "transformers"],
    "port_edgetpu": ["edgetpu", "runtime"],
}
_DEVICES = {
    "app_program": ["cpu"],
    "binary_program_gpu": ["gpu"],
    "file_onnxruntime_fp16_gpu": ["gpu"],
    "file_openvino": ["cpu"],
    "file_tensorrt_fp16": ["gpu"],
    "port_edgetpu": ["edgetpu"],
}

def macro_test(name):
    """Declares sample targets, which are never built, and a test for each thing that they must have.

    Args:
      name: The prefix of the tests.
    """
    common = dict(images = ["a b.png"], tags = ["manual"])
    samesight_test("app", "a.onnx", against = "predict:app.py:detect", **common)
    samesight_test("binary", ["cmd:$(rootpath a.sh) {image}", "a.sh"], runners = ["program@gpu"], **common)
    samesight_test("file", "a.onnx", runners = ["openvino", "tensorrt:fp16", "onnxruntime:fp16@gpu"], **common)
    samesight_test("function", "net.py:build", runners = ["openvino"], **common)
    samesight_test("port", ["hf/a.py", "hf/config.json"], against = "a.tflite", runners = ["edgetpu"], **common)

    env = loadingtest.make(name)
    for target, expected in _PACKAGES.items():
        deps = [str(dep).rpartition(":")[2] for dep in native.existing_rule(target)["deps"]]
        loadingtest.equals(env, "packages_of_" + target, sorted(deps), sorted(expected))
    for target, expected in _DEVICES.items():
        tags = [tag for tag in native.existing_rule(target)["tags"] if tag in ["cpu", "gpu", "edgetpu", "npu"]]
        loadingtest.equals(env, "device_of_" + target, tags, expected)
