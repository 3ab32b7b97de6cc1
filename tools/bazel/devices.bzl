"""The devices that a test can need, and which of them this machine has."""

ACCELERATORS = ["gpu", "edgetpu", "npu"]

def _local_devices_impl(ctx):
    ctx.watch(ctx.attr._probe)
    present = [each for each in ACCELERATORS if ctx.execute([ctx.attr._probe, each]).return_code == 0]
    ctx.file("present.bzl", "PRESENT = {}\n".format(present))
    ctx.file("BUILD")

local_devices = repository_rule(
    doc = "Looks for devices each time the Bazel server starts.",
    implementation = _local_devices_impl,
    attrs = {"_probe": attr.label(default = ":has_device.sh")},
    local = True,
)
