package(default_visibility = ["//visibility:public"])

platform(
    name = "aarch64",
    constraint_values = [
        "@platforms//cpu:aarch64",
        "@platforms//os:linux",
    ],
)

# Bazel fetches the compiler only once a build has chosen it.
toolchain(
    name = "toolchain",
    exec_compatible_with = [
        "@platforms//cpu:x86_64",
        "@platforms//os:linux",
    ],
    target_compatible_with = [
        "@platforms//cpu:aarch64",
        "@platforms//os:linux",
    ],
    toolchain = "@aarch64_tools//:compiler",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

alias(
    name = "qemu",
    actual = "@aarch64_tools//:qemu",
    tags = ["manual"],  # `//...` would fetch it.
)
