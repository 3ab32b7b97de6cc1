load("@bazel_skylib//rules:common_settings.bzl", "bool_flag")
load("@local_devices//:present.bzl", "PRESENT")
load(":defs_test.bzl", "defs_test")
load(":devices.bzl", "ACCELERATORS")

package(default_visibility = ["//visibility:public"])

exports_files([
    "has_device.sh",
    "kernels.bzl",
])

# --//tools/bazel:gpu asks for the GPU's tests even if no GPU was found. --no//tools/bazel:gpu skips them.
[
    bool_flag(
        name = device,
        build_setting_default = device in PRESENT,
    )
    for device in ACCELERATORS
]

[
    config_setting(
        name = "with_" + device,
        flag_values = {device: "true"},
    )
    for device in ACCELERATORS
]

defs_test(name = "defs_test")
