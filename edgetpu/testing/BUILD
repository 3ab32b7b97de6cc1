load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:defs.bzl", "device_test")
load("//tools/bazel:kernels.bzl", "SANITIZERS")

[
    cc_library(
        name = "test_utils" + suffix,
        testonly = True,
        srcs = glob(
            ["*.cc"],
            exclude = [
                "*_main.cc",
                "*_test.cc",
            ],
        ),
        hdrs = glob(["*.h"]),
        copts = ["-O1"] + copts,
        linkstatic = True,
        tags = ["manual"],  # Built only for what needs it.
        visibility = ["//edgetpu:__subpackages__" if suffix else "//visibility:public"],
        deps = [
            "//edgetpu/cpp:engines" + suffix,
            "//third_party:absl_flag",
            "//third_party:benchmark",
            "//third_party:gtest",
            "@stb//:image",
        ],
    )
    for suffix, copts in {
        "": [],
        "_sanitized": SANITIZERS + ["-O0"],
    }.items()
]

cc_library(
    name = "test_main",
    testonly = True,
    srcs = ["test_main.cc"],
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = [
        "//third_party:absl_flags_parse",
        "//third_party:gtest",
        "//tools/testkit:test_device",
    ],
)

cc_library(
    name = "benchmark_main",
    testonly = True,
    srcs = ["benchmark_main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//third_party:absl_flags_parse",
        "//third_party:benchmark",
    ],
)

device_test(
    name = "kit_test",
    size = "small",
    srcs = [
        "inputs_test.cc",
        "model_checks_test.cc",
    ],
    args = ["--test_data_dir=edgetpu/fixtures/data"],
    copts = ["-O0"],
    # LeakSanitizer needs ptrace, which sandboxes forbid.
    env = {"ASAN_OPTIONS": "detect_leaks=0"},
    main = ":test_main",
    deps = [
        ":test_utils_sanitized",
        "//edgetpu/fixtures:for_cc_tests",
    ],
)

device_test(
    name = "public_models_test",
    srcs = ["public_models_test.cc"],
    copts = ["-O0"],
    devices = [
        "cpu",
        "edgetpu",
    ],
    main = ":test_main",
    needs = ["public_data"],
    deps = [
        ":test_utils",
        "//tools/testkit:test_device",
    ],
)

filegroup(
    name = "sources",
    srcs = glob(["**/*.py"]),
    visibility = ["//edgetpu:__pkg__"],
)
