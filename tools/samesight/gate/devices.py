"""Whether this machine has a device. tools/bazel/has_device.sh answers the same for Bazel."""

import re
from contextlib import suppress
from pathlib import Path

ACCELERATORS = {"gpu": "an NVIDIA GPU", "edgetpu": "a Coral Edge TPU", "npu": "an Ascend NPU"}
_FILES = {
    "gpu": ("dev/nvidia[0-9]*", "dev/nvhost-gpu", "usr/lib/wsl/lib/nvidia-smi"),
    "edgetpu": ("dev/apex_[0-9]*",),
    "npu": ("dev/davinci[0-9]*",),
}
# A Coral on USB changes its id once its firmware is loaded.
_CORAL_ON_USB = re.compile(r"(?m)^PRODUCT=(1a6e/89a|18d1/9302)/")


def has_device(device: str, root: Path = Path("/")) -> bool:
    if any(any(root.glob(pattern)) for pattern in _FILES[device]):
        return True
    for event in root.glob("sys/bus/usb/devices/*/uevent") if device == "edgetpu" else ():
        with suppress(OSError):
            if _CORAL_ON_USB.search(event.read_text(errors="replace")):
                return True
    return False
