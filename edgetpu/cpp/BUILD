load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools/bazel:defs.bzl", "device_test")
load("//tools/bazel:kernels.bzl", "SANITIZERS")

_SOURCES = glob(
    ["*.cc"],
    exclude = [
        "*_test.cc",
        "c_api.cc",
    ],
)

_LINKOPTS = [
    "-ldl",
    "-pthread",
]

cc_library(
    name = "without_litert",
    srcs = _SOURCES,
    hdrs = glob(["*.h"]),
    copts = [
        "-std=c++17",
        "-O3",
    ],
    linkopts = _LINKOPTS,
    tags = ["manual"],
)

cc_library(
    name = "shared_library",
    hdrs = ["shared_library.h"],
    visibility = ["//edgetpu/fixtures:__pkg__"],
)

# The engines find LiteRT by its name, once the program has been linked with it.
cc_library(
    name = "engines",
    hdrs = glob(["*.h"]),
    tags = ["manual"],
    visibility = ["//visibility:public"],
    deps = [
        ":without_litert",
        "//third_party:litert",
    ],
)

cc_library(
    name = "engines_sanitized",
    testonly = True,
    srcs = _SOURCES,
    hdrs = glob(["*.h"]),
    copts = SANITIZERS + ["-O0"],
    linkopts = _LINKOPTS + SANITIZERS,
    tags = ["manual"],
    visibility = ["//edgetpu:__subpackages__"],
    deps = ["//third_party:litert"],
)

# For Python, which brings its own LiteRT.
cc_binary(
    name = "libkernels.so",
    srcs = ["c_api.cc"],
    linkshared = True,
    visibility = ["//edgetpu:__pkg__"],
    deps = [":without_litert"],
)

device_test(
    name = "engines_test",
    srcs = [
        "devices_test.cc",
        "engines_test.cc",
    ],
    copts = ["-O0"],
    # LeakSanitizer needs ptrace, which sandboxes forbid.
    env = {"ASAN_OPTIONS": "detect_leaks=0"},
    deps = [
        ":engines_sanitized",
        "//edgetpu/fixtures:for_cc_tests",
    ],
)
