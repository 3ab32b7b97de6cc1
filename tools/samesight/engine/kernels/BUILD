load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:kernels.bzl", "kernels")

package(default_visibility = ["//tools/samesight:__pkg__"])

kernels(
    name = "kernels",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob([
        "*.h",
        "*.inc",
    ]),
    # It takes minutes to compile. The engine's Python tests are its twin in CI.
    slow_to_sanitize = True,
)

cc_library(
    name = "sources",
    testonly = True,
    textual_hdrs = glob(
        [
            "*.cc",
            "*.h",
            "*.inc",
        ],
        exclude = ["*_test.cc"],
    ),
    visibility = ["//tools/samesight/testing/bf16_kernels:__pkg__"],
    deps = ["//tools/samesight/base/cpp"],
)
