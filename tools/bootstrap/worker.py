"""The folder in which a remote worker keeps Python and the locked packages. Run as a program, prints its name."""

from pathlib import Path

from bootstrap.cache import cached_folder, folder_name
from bootstrap.environment import LOCK, locked_environment, pins
from bootstrap.steps import CHECKOUT, run_step

# Raise it with each change to what worker_layout.py makes.
_LAYOUT_VERSION = 1


def worker_folder_name(lock: Path = LOCK) -> str:
    """The same on every machine. It is an input of each remote Python action, so a new pin voids their results."""
    return folder_name("worker", _recipe(lock))


def worker_folder() -> Path:
    python = locked_environment() / "bin/python"

    def lay_out(folder: Path) -> None:
        run_step(
            "Laying out the packages for remote tests",
            [python, "-m", "bootstrap.worker_layout", folder],
            advice=f"Check that {folder.parent} has 1 GB free.",
            env={"PYTHONPATH": str(CHECKOUT / "tools")},
        )

    return cached_folder("worker", _recipe(LOCK), lay_out, must_hold="interpreter/bin/python")


def _recipe(lock: Path) -> str:
    return f"{_LAYOUT_VERSION} {pins(lock)}"


if __name__ == "__main__":
    print(worker_folder_name())
