"""The devices that a test can need, and which of them this machine has."""

ACCELERATORS = ["gpu", "edgetpu", "npu"]

def device_attributes(device, attrs):
    """Extends a test rule's attributes with what makes it a test of one device.

    Args:
      device: "cpu", "gpu", "edgetpu" or "npu".
      attrs: The attributes so far. They are not changed.

    Returns:
      A new dictionary of attributes.
    """
    if device not in ["cpu"] + ACCELERATORS:
        fail("{} is no device. Choose from cpu, {}.".format(repr(device), ", ".join(ACCELERATORS)))
    additions = {"tags": [device]}
    if device != "cpu":
        additions = {
            "env_inherit": ["ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"],
            "tags": [device, "exclusive-if-local"],
            "target_compatible_with": select({
                Label(":with_" + device): [],
                "//conditions:default": [Label("@platforms//:incompatible")],
            }),
        }
    return attrs | {key: attrs.get(key, []) + values for key, values in additions.items()}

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
