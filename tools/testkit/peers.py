"""The libraries that benchmarks compare with. Each has an environment of its own, and runs as a child process."""

import os
import sys
import tempfile
from pathlib import Path

from bootstrap.cache import cached_folder
from bootstrap.conda import conda_prefix, find_pip
from bootstrap.steps import run_step

_SPECS = {
    "detectron2": ("python 3.12.*", "detectron2 ==0.6 cpu_py312*", "pytorch 2.10.* cpu*", "opencv"),
    "mmcv": ("python 3.11.*", "mmcv ==2.2.0 cpu_py311*", "pytorch 2.10.* cpu*", "opencv"),
}


def in_peer(name: str, program: Path) -> tuple[list[str], dict[str, str]]:
    """The command and the environment that run a program there. The first call installs the library."""
    python = conda_prefix(name, _SPECS[name]) / "bin/python"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    return [str(python), "-I", "-Wignore", str(program)], environment


def with_packages(*pins: str, python: str | None = None) -> dict[str, str]:
    """The environment of a child that has these packages before this process's, or for another Python only these.

    The first call installs them, without their dependencies.
    """

    def install(folder: Path) -> None:
        flags = [
            "--quiet",
            "--no-deps",
            *([f"--python-version={python}", "--only-binary=:all:"] if python else []),
        ]
        with tempfile.TemporaryDirectory() as scratch:
            command = [*find_pip(Path(scratch)), "install", *flags, "--target", folder, *pins]
            run_step(f"Installing {pins[0]}", command, advice="Check that pip can reach its index.")

    folder = cached_folder("packages", repr((pins, python)), install)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *([] if python else sys.path)])}
