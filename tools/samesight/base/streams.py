"""Standard streams that are closed or full, which must not decide the command's status."""

import os
import sys
from typing import Any, TextIO


def silence(stream: TextIO) -> None:
    """After a failed write. Python would try again as it exits, and fail with a status of its own."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Forgiving:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            silence(self._stream)
        return len(text)


def guard() -> None:
    """A closed stream leads nowhere from now on, and so does standard error once it fails."""
    # In this order each gets its own descriptor back, which the next file to be opened would take.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            stream = open(os.devnull, "r" if name == "stdin" else "w", errors="replace")  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
            vars(sys).update({name: stream, f"__{name}__": stream})
    if sys.stderr is sys.__stderr__:
        sys.stderr = _Forgiving(sys.stderr)
