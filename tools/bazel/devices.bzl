"""The devices that a test can need, and which of them this machine has."""

ACCELERATORS = ["gpu", "edgetpu", "npu"]

# On some processors OpenBLAS computes wrongly unless the host steers it.
_BLAS_VARIABLES = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
_DEVICE_VARIABLES = ["ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"]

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
    if device == "cpu":
        return _extended(attrs, tags = [device], env_inherit = _unless_remote(_BLAS_VARIABLES))
    return _extended(
        attrs,
        tags = [device, "exclusive-if-local"],
        env_inherit = _unless_remote(_BLAS_VARIABLES + _DEVICE_VARIABLES),
        target_compatible_with = select({
            Label(":with_" + device): [],
            "//conditions:default": [Label("@platforms//:incompatible")],
        }),
    ) | {
        # With the prefix, the test is still compiled on a worker without the device.
        "exec_properties": {"test.Pool": device} | attrs.get("exec_properties", {}),
    }

def _extended(attrs, **additions):
    return attrs | {key: attrs.get(key, []) + values for key, values in additions.items()}

def _unless_remote(variables):
    return select({Label("//tools/remote/constraints:on_worker"): [], "//conditions:default": variables})

def _local_devices_impl(ctx):
    ctx.watch(ctx.attr._probe)
    candidates = [] if ctx.getenv("SAMESIGHT_REMOTE") else ACCELERATORS
    present = [each for each in candidates if ctx.execute([ctx.attr._probe, each]).return_code == 0]
    ctx.file("present.bzl", "PRESENT = {}\n".format(present))
    ctx.file("BUILD")

local_devices = repository_rule(
    doc = "Looks for devices each time the Bazel server starts.",
    implementation = _local_devices_impl,
    attrs = {"_probe": attr.label(default = ":has_device.sh")},
    local = True,
)
