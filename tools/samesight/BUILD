load("@rules_python//python:defs.bzl", "py_library")

# The harness with its light dependencies. A target that runs models adds its frameworks.
py_library(
    name = "samesight",
    srcs = glob(
        ["**/*.py"],
        exclude = [
            "**/*_test.py",
            "benchmarks/**",
            "conftest.py",
            "testing/**",
        ],
    ),
    data = glob(["reports/page.*"]),
    visibility = ["//visibility:public"],
    deps = [
        "//tools:import_root",
        "@pypi//filelock",
        "@pypi//numpy",
        "@pypi//pillow",
        "@pypi//platformdirs",
        "@pypi//psutil",
        "@pypi//pycocotools",
        "@pypi//pyyaml",
        "@pypi//scipy",
        "@pypi//tqdm",
    ],
)
