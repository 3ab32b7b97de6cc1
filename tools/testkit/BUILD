load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")

package(default_visibility = ["//visibility:public"])

exports_files(["pytest_main.py"])

py_library(
    name = "inputs",
    srcs = [
        "__init__.py",
        "inputs.py",
    ],
    data = ["//third_party:models.json"],
    deps = ["//tools:import_root"],
)

py_library(
    name = "gpu_code",
    srcs = ["gpu_code.py"],
    deps = [
        ":inputs",
        "@pypi//triton",
    ],
)

# A test that writes ONNX files adds @pypi//onnx.
py_library(
    name = "toys",
    srcs = [
        "seeded_onnx.py",
        "toy_images.py",
        "toy_onnx.py",
    ],
    deps = [
        ":inputs",
        "@pypi//numpy",
        "@pypi//pillow",
    ],
)

py_library(
    name = "peers",
    srcs = ["peers.py"],
    deps = [
        ":inputs",
        "//tools/bootstrap",
    ],
)

py_library(
    name = "testkit",
    srcs = [
        "device_report.py",
        "devices.py",
        "fixtures.py",
        "isolation.py",
        "selection.py",
    ],
    data = ["//tools/bazel:has_device.sh"],
    deps = [
        ":inputs",
        "@pypi//pytest",
    ],
)

py_library(
    name = "pytest_runtime",
    testonly = True,
    deps = [
        "//:pytest_config",
        "@pypi//absl_py",
        "@pypi//pytest_socket",
    ],
)

cc_library(
    name = "test_device",
    hdrs = ["test_device.h"],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    srcs = ["gtest_main.cc"],
    deps = [
        ":test_device",
        "//third_party:gtest",
    ],
)

device_test(
    name = "testkit_test",
    size = "small",
    srcs = [
        "device_report_test.py",
        "isolation_test.py",
        "selection_test.py",
    ],
)

device_test(
    name = "inputs_test",
    size = "small",
    srcs = ["inputs_test.py"],
    needs = [
        "detr",
        "resnet",
    ],
)

device_test(
    name = "cc_device_test",
    size = "small",
    srcs = ["test_device_test.cc"],
    devices = [
        "cpu",
        "gpu",
        "edgetpu",
        "npu",
    ],
)

device_test(
    name = "frameworks_test",
    srcs = ["frameworks_test.py"],
    devices = [
        "cpu",
        "gpu",
    ],
    manual = True,
    needs = ["detr"],
    deps = [
        "@pypi//onnxruntime",
        "@pypi//openvino",
        "@pypi//timm",
        "@pypi//transformers",
    ],
)
