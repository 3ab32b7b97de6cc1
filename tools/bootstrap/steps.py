"""Running set-up commands, and telling the user how they go."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
_HEARTBEAT_SECONDS = 20

Command = Sequence[str | Path]


class SetupError(Exception):
    """A step failed. The message says what to try."""


def announce(message: str) -> None:
    # Standard output belongs to the command that the user asked for.
    print(f"[set-up] {message}", file=sys.stderr, flush=True)


def run_step(title: str, command: Command, *, advice: str, env: Mapping[str, str] | None = None) -> None:
    """Runs a command with its output shown, and a sign of life while it takes long."""
    announce(title)
    start = time.monotonic()
    with subprocess.Popen(command, stdout=sys.stderr, env={**os.environ, **(env or {})}) as process:
        while process.returncode is None:
            try:
                process.wait(_HEARTBEAT_SECONDS)
            except subprocess.TimeoutExpired:
                announce(f"{title}: {time.monotonic() - start:.0f} s so far")
    if process.returncode != 0:
        raise SetupError(f"{title} failed. {advice}")


def output_of(command: Command) -> str | None:
    """What a command prints, or None if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
