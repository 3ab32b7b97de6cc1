"""Calling libedgetpu where a crash does no harm."""

import os
import pkgutil
import signal
import subprocess
import sys
from collections.abc import Callable

from edgetpu.errors import EngineError
from samesight import SamesightError

# A device on USB first loads its firmware, in some seconds.
_PATIENCE_S = 60
_ADVICE = "Install a libedgetpu that is built for the same TensorFlow version as the runtime, and replug the device."


def try_in_child(function: Callable[..., object], *arguments: str) -> None:
    """Raises what the function does, and for a crash or a hang."""
    program = f"from {__name__} import main; main()"
    command = [sys.executable, "-c", program, f"{function.__module__}:{function.__name__}", *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        child = subprocess.run(
            command, env=environment, capture_output=True, timeout=_PATIENCE_S, check=False
        )
    except subprocess.TimeoutExpired as error:
        raise EngineError(f"libedgetpu hung in a trial. {_ADVICE}") from error
    if child.returncode < 0:
        raise EngineError(f"libedgetpu crashed in a trial ({signal.strsignal(-child.returncode)}). {_ADVICE}")
    if child.returncode:
        raise EngineError(os.fsdecode(child.stderr).strip().rpartition("\n")[2])


def main() -> None:
    try:
        pkgutil.resolve_name(sys.argv[1])(*sys.argv[2:])
    except SamesightError as error:
        sys.exit(str(error))
