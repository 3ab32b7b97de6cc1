"""Running another program under a time limit, so that nothing of it outlives the call, or us."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from samesight.base.crashes import ending
from samesight.base.errors import SamesightError, brief
from samesight.base.files import MEGABYTE
from samesight.base.limits import MAX_RESULTS_BYTES

# It leads the program's process group. Its input ends when we do, even if we are killed.
_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")
_LOOK_S = 0.1
_QUOTED_LINES, _QUOTED_BYTES = 8, 1200


class Ended(NamedTuple):
    status: int
    """As `subprocess` gives it."""
    stdout: Path
    stderr: Path
    seconds: float
    stopped: str = ""
    """Why we stopped it, if we did."""

    @property
    def failed(self) -> bool:
        return bool(self.status or self.stopped)

    def __str__(self) -> str:
        return f"{self.stopped or ending(self.status)}.{self.last_lines}"

    @property
    def last_lines(self) -> str:
        lines = _tail(self.stderr) or _tail(self.stdout)
        return f" Its last lines: {' | '.join(lines)}" if lines else " It printed nothing."


def run_process(
    words: Sequence[str],
    folder: Path,
    limit_s: float,
    stdin: IO[bytes] | int | None,
    variables: Mapping[str, str] = {},
    working_directory: Path | None = None,
) -> Ended:
    """folder: for what it prints. stdin: with `subprocess.PIPE` it stays open and empty while we live."""
    stdout, stderr, reasons = folder / "stdout", folder / "stderr", list[str]()
    nowhere, done = subprocess.DEVNULL, threading.Event()
    with stdout.open("wb") as out, stderr.open("wb") as err, _process_group() as (joining, kill_group):
        started = time.perf_counter()
        try:
            process = subprocess.Popen(
                words,
                stdin=stdin or nowhere,
                stdout=out,
                stderr=err,
                env={**os.environ, **variables},
                cwd=working_directory,
                **joining,
            )
        except (OSError, ValueError) as error:
            raise SamesightError(
                f"cannot start {words[0]}: {brief(error)}. Check its path, and that it is executable. "
                "A program in this folder is named as ./NAME."
            ) from error

        def stop() -> None:
            # Some leave the group, as under `timeout`. A daemon, such as adb's, has left the family too, and stays.
            family = []
            with suppress(psutil.Error):
                family = psutil.Process(process.pid).children(True) if process.returncode is None else []
            with suppress(OSError):
                kill_group()
            process.kill()
            for member in family:
                with suppress(psutil.Error):
                    member.kill()

        def watch() -> None:
            while not (done.wait(_LOOK_S) or reasons):
                if time.perf_counter() - started > limit_s:
                    reasons.append(f"was stopped at its time limit of {limit_s:g} s, which --timeout sets")
                elif max(os.fstat(file.fileno()).st_size for file in (out, err)) > MAX_RESULTS_BYTES:
                    reasons.append(f"was stopped when it had printed {MAX_RESULTS_BYTES // MEGABYTE:,} MB")
                if reasons:
                    stop()

        watcher = threading.Thread(target=watch, daemon=True)
        with process:
            try:
                watcher.start()
                process.wait()
                seconds = time.perf_counter() - started
            finally:
                done.set()
                stop()
                watcher.join()
    return Ended(process.returncode, stdout, stderr, seconds, "".join(reasons))


@contextmanager
def _process_group() -> Iterator[tuple[dict[str, Any], Callable[[], None]]]:
    """Options of `Popen` for joining a new one, and a function that kills it. Windows has none."""
    if sys.platform == "win32":
        yield {}, lambda: None
        return
    nowhere = subprocess.DEVNULL
    with subprocess.Popen(
        _GUARD, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, **_joining(0)
    ) as guard:
        yield _joining(guard.pid), partial(os.killpg, guard.pid, signal.SIGKILL)


def _joining(group: int) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        return {"process_group": group}
    return {"preexec_fn": partial(os.setpgid, 0, group)}


def _tail(path: Path) -> list[str]:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _QUOTED_BYTES))
        lines = (line.strip() for line in file.read().decode(errors="replace").splitlines())
        return [line for line in lines if line][-_QUOTED_LINES:]
    return []
