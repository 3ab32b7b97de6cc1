load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "classify",
    srcs = ["classify.cc"],
    deps = ["@samesight//edgetpu/cpp:engines"],
)
