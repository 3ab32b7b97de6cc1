"""Servers that run side by side, and all stop with the program that started them."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bootstrap.steps import Command, SetupError

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 5
_LOG_LINES = 20


class Processes:
    """A context manager. On leaving, it stops the servers in reverse order, with whatever they started."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self._servers: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        # A second Ctrl-C must not leave half of them running.
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM})
        for server in reversed(self._servers.values()):
            _stop(server)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def start(self, name: str, command: Command, **options: Any) -> None:
        """options: for Popen."""
        with (self.logs / f"{name}.log").open("w") as log:
            self._servers[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_end_with_parent,
                **options,
            )

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Fails as soon as a server ends, since what is waited for might then never come."""
        while not condition():
            for name, server in self._servers.items():
                if server.poll() is not None:
                    log = (self.logs / f"{name}.log").read_text(errors="replace").splitlines()[-_LOG_LINES:]
                    raise SetupError("\n".join([f"{name} ended with status {server.returncode}:", *log]))
            time.sleep(0.2)


def _end_with_parent() -> None:
    """For a parent that is killed, and so can stop nothing."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    # By session, because a worker gives each action a process group of its own.
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError):
            if os.getsid(int(entry.name)) == server.pid:
                os.kill(int(entry.name), signal.SIGKILL)
    server.wait()
