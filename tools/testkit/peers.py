"""The libraries that benchmarks compare with. Each has an environment of its own, and runs as a child process."""

import os
from pathlib import Path

from bootstrap.conda import conda_prefix

_SPECS = {
    "detectron2": ("python 3.12.*", "detectron2 ==0.6 cpu_py312*", "pytorch 2.10.* cpu*", "opencv"),
    "mmcv": ("python 3.11.*", "mmcv ==2.2.0 cpu_py311*", "pytorch 2.10.* cpu*", "opencv"),
}


def in_peer(name: str, program: Path) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run a program there. The first call installs the library."""
    python = conda_prefix(name, _SPECS[name]) / "bin/python"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    return [str(python), "-I", "-Wignore", str(program)], environment
