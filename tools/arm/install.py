"""Installs programs for aarch64, and prints their folder: python3 -m arm.install tools|python."""

import os
import sys
from pathlib import Path

from bootstrap.conda import conda_prefix
from bootstrap.environment import PYTHON
from bootstrap.steps import SetupError


def tools() -> Path:
    """The compiler and the emulator. LiteRT needs glibc 2.34, though its wheel's tag says 2.27."""
    return conda_prefix(
        "aarch64", ["gxx_impl_linux-aarch64=14.3", "sysroot_linux-aarch64=2.34", "qemu-execve-aarch64=10.2"]
    )


def python() -> Path:
    return conda_prefix("aarch64-python", [f"python={PYTHON}"], platform="linux-aarch64")


if __name__ == "__main__":
    try:
        print({"tools": tools, "python": python}[sys.argv[1]](), flush=True)
    except SetupError as error:
        sys.exit(str(error))
    os._exit(0)  # Just after an install, rattler can crash the interpreter as it shuts down.
