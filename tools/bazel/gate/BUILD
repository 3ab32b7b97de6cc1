load("@rules_python//python:defs.bzl", "py_library")
load(":macro_test.bzl", "macro_test")

package(default_visibility = ["//visibility:public"])

exports_files(["main.py"])

py_library(
    name = "runtime",
    # In another workspace, the backends at this module's root are not on the path.
    imports = ["../../.."],
    deps = ["//tools/samesight"],
)

macro_test(name = "macro_test")
