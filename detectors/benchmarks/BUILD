load("@rules_python//python:defs.bzl", "py_library")
load("//tools/bazel:defs.bzl", "benchmark", "device_test")

py_library(
    name = "benchmarks",
    srcs = glob(
        ["*.py"],
        exclude = ["*_test.py"],
    ),
    visibility = [
        "//tools/manual:__pkg__",
        "//tools/samesight:__pkg__",
        "//trt:__pkg__",
    ],
    deps = [
        "//detectors:fixtures",
        "//tools/samesight:all_runners",
        "//tools/testkit:inputs",
        "//tools/testkit:peers",
    ],
)

# Programs and not tests: most install Detectron2 from the network, and each prints figures.
[
    benchmark(
        name = name,
        srcs = [name + ".py"],
        needs = needs,
        tags = ["manual"],
        visibility = ["//detectors:__pkg__"],
        deps = [":benchmarks"],
    )
    for name, needs in {
        "accuracy": [
            "detr",
            "public_data",
        ],
        "family_speed": ["public_data"],
        "gpu": [],
        "parity": [],
        "speed": [
            "detr",
            "public_data",
        ],
    }.items()
]

device_test(
    name = "accuracy_test",
    srcs = ["accuracy_test.py"],
    needs = [
        "detr",
        "public_data",
    ],
    deps = [":benchmarks"],
)

filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//detectors:__pkg__"],
)
