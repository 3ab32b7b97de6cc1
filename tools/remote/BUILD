load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "device_test")
load(":compiler.bzl", "workers_gcc")
load(":occupy.bzl", "occupy_tests")

package(default_visibility = ["//visibility:public"])

# What --config=remote builds on and for. A service that wants other properties gets a child of this platform.
platform(
    name = "worker",
    constraint_values = [
        "//tools/remote/constraints:prepared_worker",
        "@platforms//cpu:x86_64",
        "@platforms//os:linux",
    ],
    exec_properties = {
        "OSFamily": "linux",
        "Pool": "cpu",
    },
)

workers_gcc(name = "gcc")

toolchain(
    name = "cc_toolchain",
    exec_compatible_with = ["//tools/remote/constraints:prepared_worker"],
    target_compatible_with = ["//tools/remote/constraints:prepared_worker"],
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

py_library(
    name = "grid_library",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    data = ["python.sh.tpl"],
    visibility = ["//visibility:private"],
    deps = ["//tools/bootstrap"],
)

device_test(
    name = "remote_test",
    size = "small",
    srcs = glob(["*_test.py"]),
    deps = [":grid_library"],
)

occupy_tests(name = "occupy")
