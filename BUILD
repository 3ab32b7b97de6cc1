load("@rules_python//python:defs.bzl", "py_library")

# Every Python test runs with the same configuration as under plain pytest.
py_library(
    name = "pytest_config",
    srcs = ["conftest.py"],
    data = ["pyproject.toml"],
    visibility = ["//tools/testkit:__pkg__"],
    deps = [
        "//tools/testkit",
        "@pypi//hypothesis",
    ],
)

exports_files(["docs/plugins.md"])

filegroup(
    name = "manual",
    srcs = glob(["docs/**/*.md"]) + [
        "README.md",
        "pyproject.toml",
    ],
    visibility = ["//tools/manual:__pkg__"],
)
