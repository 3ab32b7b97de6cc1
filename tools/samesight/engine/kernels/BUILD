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
