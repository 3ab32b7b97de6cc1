"""Detectron2, in an environment of its own. It only ever runs as a child process."""

import os
from pathlib import Path

from bootstrap.conda import conda_prefix

_SPECS = ("python 3.12.*", "detectron2 ==0.6 cpu_py312*", "pytorch 2.10.* cpu*", "opencv")


def in_detectron2(program: str) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run a program of this folder."""
    python = conda_prefix("detectron2", _SPECS) / "bin/python"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return [str(python), "-I", "-Wignore", str(Path(__file__).with_name(program))], environment
