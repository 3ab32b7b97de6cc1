load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")

# What mkdocs.yml loads.
py_library(
    name = "site",
    srcs = [
        "hooks.py",
        "parameters.py",
    ],
    deps = [
        "@pypi//griffelib",
        "@pypi//mkdocs",
    ],
)

py_library(
    name = "reader",
    testonly = True,
    srcs = [
        "__init__.py",
        "fixes.py",
        "fixtures/app.py",
        "fixtures/projects.py",
        "pages.py",
    ],
    data = ["//:manual"],
    deps = [
        "//tools/samesight",
        "//tools/testkit:toys",
        "@pypi//onnx",
        "@pypi//onnx_ir",
        "@pypi//onnxruntime",
        "@pypi//openvino",
    ],
)

device_test(
    name = "guides_test",
    srcs = [
        "causes_test.py",
        "guides_test.py",
    ],
    deps = [":reader"],
)

device_test(
    name = "all_guides_test",
    size = "enormous",
    srcs = ["all_guides_test.py"],
    manual = True,
    needs = [
        "detr",
        "public_data",
    ],
    # It installs Ultralytics and litert-torch.
    tags = ["requires-network"],
    deps = [
        ":reader",
        "//detectors",
        "//detectors/benchmarks",
        "//edgetpu",
        "//tools/samesight:all_runners",
        "//tools/testkit:peers",
    ],
)
