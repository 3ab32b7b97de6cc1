"""The one virtual environment with the locked packages. tools/run and Bazel share it."""

import re
import sys
import tempfile
from pathlib import Path

from bootstrap.cache import cached_folder
from bootstrap.conda import conda_prefix
from bootstrap.steps import CHECKOUT, output_of, run_step

LOCK = CHECKOUT / "third_party/requirements.lock"
PYTHON = "3.11"  # The version that the lock was resolved for.

# Triton and torch.compile build extension modules, so they need Python's headers.
_PRINT_PATH_IF_SUITABLE = f"""
import ensurepip, os, sys, sysconfig, venv
assert sysconfig.get_python_version() == "{PYTHON}"
assert os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(os.path.realpath(sys.executable))
"""


def locked_environment() -> Path:
    return environment_of("python", LOCK, "the locked Python packages (3 GB to download, once)")


def environment_of(name: str, lock: Path, contents: str) -> Path:
    """An environment in the cache with the packages of `lock`, which `contents` names for the user."""
    return cached_folder(
        name, pins(lock), lambda folder: _build(folder, lock, contents), must_hold="bin/python"
    )


def pins(lock: Path) -> str:
    return PYTHON + re.sub(r"^\s*#.*\n", "", lock.read_text(), flags=re.MULTILINE)


def _base_interpreter() -> Path:
    for candidate in (sys.executable, f"python{PYTHON}"):
        if path := output_of([candidate, "-I", "-c", _PRINT_PATH_IF_SUITABLE]):
            return Path(path)
    return conda_prefix("interpreter", [f"python={PYTHON}"]) / "bin/python"


def _build(folder: Path, lock: Path, contents: str) -> None:
    base = _base_interpreter()
    python = folder / "bin/python"
    check_disk = f"Check that {folder.parent} has 12 GB free"
    run_step(f"Creating {folder}", [base, "-I", "-m", "venv", folder], advice=f"{check_disk}.")
    # /tmp is often held in memory, and too small for these wheels.
    with tempfile.TemporaryDirectory(dir=folder) as downloads:
        run_step(
            f"Installing {contents}",
            [python, "-I", "-m", "pip", "install", "--no-deps", "--no-compile", "--requirement", lock],
            advice=f"{check_disk} and that pip can reach its index, then run this again.",
            env={"TMPDIR": downloads, "PIP_USER": "0"},
        )
