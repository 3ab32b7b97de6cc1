load("//tools/bazel:defs.bzl", "device_test")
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
)

# It takes minutes to compile. The engine's Python tests are its twin in CI.
device_test(
    name = "sanitized_test",
    srcs = ["kernels_test.cc"],
    # LeakSanitizer needs ptrace, which sandboxes forbid.
    env = {"ASAN_OPTIONS": "detect_leaks=0"},
    manual = True,
    deps = [":kernels_sanitized"],
)

# On the code as it ships. Arm needs it, since the Python tests don't run under qemu.
device_test(
    name = "optimised_test",
    srcs = ["kernels_test.cc"],
    copts = ["-O0"],
    manual = True,
    deps = [":kernels"],
)
