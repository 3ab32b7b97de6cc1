load("//tools/bazel:defs.bzl", "device_test")

device_test(
    name = "promises_test",
    srcs = [
        "__init__.py",
        "promises_test.py",
        "public_names.py",
    ],
    data = glob(["version_1/**"]),
    deps = [
        "//detectors",
        "//edgetpu",
        "//npu_ops",
        "//tools/samesight:all_runners",
        "//trt",
    ],
)
