load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:kernels.bzl", "COPTS")

cc_binary(
    name = "libkernels.so",
    testonly = True,
    srcs = ["stand_in.cc"],
    copts = COPTS + ["-O1"],
    linkopts = ["-pthread"],
    linkshared = True,
    visibility = ["//tools/samesight:__pkg__"],
    deps = ["//tools/samesight/engine/kernels:sources"],
)
