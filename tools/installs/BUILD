load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")

py_library(
    name = "environments",
    testonly = True,
    srcs = [
        "__init__.py",
        "emulator.py",
        "environments.py",
        "framework_checks.py",
    ],
    data = ["//third_party:requirements.lock"],
    deps = [
        "//tools/bootstrap",
        "//tools/testkit:peers",
        "@pypi//packaging",
    ],
)

device_test(
    name = "bounds_test",
    size = "small",
    srcs = ["bounds_test.py"],
    deps = [":environments"],
)

# They download, and work in the checkout.
device_test(
    name = "installs_test",
    size = "enormous",
    srcs = glob(["*_test.py"]),
    env_inherit = [
        "PATH",
        "RULES_BAZELRC",
    ],
    manual = True,
    tags = [
        "external",
        "local",
        "requires-network",
    ],
    deps = [
        ":environments",
        "//edgetpu",
        "//edgetpu/fixtures",
        "//tools/samesight:light",
        "@pypi//uv",
    ],
)
