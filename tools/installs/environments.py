"""Other Pythons with other packages, and running this checkout's tests in them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bootstrap.conda import conda_prefix

CHECKOUT = Path(__file__).resolve().parents[2]
TEST_PACKAGES = ("hypothesis", "pytest")
QUICK_TESTS = [
    f"tools/samesight/{name}"
    for name in (
        *("base", "cli", "core", "inputs"),
        *(f"commands/{name}_test.py" for name in ("compare", "explain", "run")),
        *(f"decoders/{name}_test.py" for name in ("choice", "class_scores", "instances", "yolo")),
        *(f"reports/{name}_test.py" for name in ("document", "html", "junit")),
        *(f"tasks/detections/{name}_test.py" for name in ("coco", "folders", "masks")),
        "datasets/resuming_test.py",
        "sides/pipeline_test.py",
        "tasks/store_test.py",
    )
] + [f"--ignore=tools/samesight/base/{name}_test.py" for name in ("native", "telemetry")]
QUICK_TESTS += ["-m", "not hypothesis"]
"""The harness's tests that take a minute, with no compiler and only the `onnxruntime` and `video` extras."""


def run(*command: str | Path, folder: Path = CHECKOUT, variables: Mapping[str, str] = {}) -> str:
    """What it printed. It sees nothing of this process's Python."""
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "PYTEST"))
    }
    ended = subprocess.run(
        command,
        cwd=folder,
        env=environment | dict(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert ended.returncode == 0, f"{command} failed:\n{ended.stdout[-20_000:]}\n{ended.stderr[-5000:]}"
    return ended.stdout


def uv(*arguments: str | Path, variables: Mapping[str, str] = {}) -> str:
    return run(sys.executable, "-m", "uv", *arguments, variables=variables)


def with_extras(extras: Sequence[str]) -> list[str]:
    """uv's arguments for our dependencies, none of which may need a compiler."""
    return ["pyproject.toml", "--only-binary=:all:", *(f"--extra={extra}" for extra in extras)]


def new_python(version: str, folder: Path) -> Path:
    """The interpreter of an empty environment."""
    uv("venv", "--python", conda_prefix("cpython", [f"python={version}"]) / "bin/python", folder)
    return folder / "bin/python"


def run_tests(*python: str | Path, tests: Sequence[str], folder: Path = CHECKOUT, **variables: str) -> None:
    flags = ("-q", "--tb=short", "--device=cpu", "-pno:cacheprovider")
    print(run(*python, "-m", "pytest", *flags, *tests, folder=folder, variables=variables).splitlines()[-1])


def copy_of_checkout(folder: Path) -> Path:
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    return folder
