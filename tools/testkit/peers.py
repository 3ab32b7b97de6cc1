"""The libraries that benchmarks compare with. Each has an environment of its own, and runs as a child process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bootstrap.cache import cached_folder
from bootstrap.conda import conda_prefix, find_pip
from bootstrap.steps import run_step

_SPECS = {
    "detectron2": ("python 3.12.*", "detectron2 ==0.6 cpu_py312*", "pytorch 2.10.* cpu*", "opencv"),
    "mmcv": ("python 3.11.*", "mmcv ==2.2.0 cpu_py311*", "pytorch 2.10.* cpu*", "opencv"),
}
# Its other dependencies are in the lock, or are needed only for training and plots.
ULTRALYTICS = ("ultralytics==8.4.190", "opencv-python-headless==4.12.0.88")
# What litert-torch and ai-edge-quantizer need beyond the lock.
LITERT_TORCH = (
    "litert-torch==0.10.0",
    "litert-converter==0.5.0",
    "litert-lm-builder==0.18.1",
    "ai-edge-litert==2.3.0",
    "ai-edge-quantizer==0.10.0",
    "jax==0.10.2",
    "jaxlib==0.10.2",
    "jaxtyping==0.3.11",
    "wadler-lindig==0.1.8",
    "opt-einsum==3.4.0",
    "immutabledict==4.2.1",
    "lark==1.3.1",
    "multipledispatch==1.0.0",
    "ordered-set==4.1.0",
    "tabulate==0.10.0",
    "torchao==0.18.0",
    "xdsl==0.28.0",
)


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


@contextmanager
def busy_jobs(count: int) -> Iterator[None]:
    """Other work that a server's cores are shared with."""
    children = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()
