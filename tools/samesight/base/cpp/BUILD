load("@rules_cc//cc:defs.bzl", "cc_library")

# What the kernels of the engine and of the backends share. They include it by its path in the wheel.
cc_library(
    name = "cpp",
    hdrs = glob(["*.h"]),
    strip_include_prefix = "/tools",
    visibility = ["//visibility:public"],
)
