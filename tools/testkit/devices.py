"""Which devices this machine has. It needs only the standard library."""

import functools
import os
import subprocess
from pathlib import Path

ACCELERATORS = ("gpu", "edgetpu", "npu")
_PROBE = Path(__file__).parents[1] / "bazel/has_device.sh"


@functools.cache
def has_device(device: str) -> bool:
    return subprocess.run([_PROBE, device]).returncode == 0 if os.name == "posix" else device == "cpu"
