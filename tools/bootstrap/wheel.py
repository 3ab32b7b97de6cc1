"""Unpacks one wheel of the lock, without its dependencies: python3 -m bootstrap.wheel NAME FOLDER [PLATFORM]."""

import re
import sys
import tempfile
from pathlib import Path

from bootstrap.conda import find_pip
from bootstrap.environment import LOCK, PYTHON
from bootstrap.steps import SetupError, run_step


def unpack(name: str, folder: Path, platform: str = "") -> None:
    pin = re.search(rf"^{re.escape(name)}==.*\n(?:\s+--hash.*\n)+", LOCK.read_text(), re.MULTILINE)
    if pin is None:
        raise SetupError(f"{LOCK} has no {name}.")
    with tempfile.TemporaryDirectory() as scratch:
        requirements = Path(scratch, "requirements.txt")
        requirements.write_text(pin[0])
        flags = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", f"--python-version={PYTHON}"]
        flags += [f"--platform={platform}"] if platform else []
        run_step(
            f"Downloading {name}",
            [*find_pip(Path(scratch)), "install", *flags, "--target", folder, "--requirement", requirements],
            advice="Check that pip can reach its index, then run this again.",
            env={"PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"},
        )


if __name__ == "__main__":
    try:
        unpack(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
    except SetupError as error:
        sys.exit(str(error))
