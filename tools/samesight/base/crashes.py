"""Turning a crash in native code into an error. It imports only the standard library, since the command waits for it.

The command does its work in a forked copy of itself, which has the same terminal, streams and process group. The
original only passes signals on, and explains an end that the copy did not choose.
"""

import ctypes
import faulthandler
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_STOPPING = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM")
_PASSED_ON = (*_STOPPING, "SIGALRM", "SIGUSR1", "SIGUSR2")
# Ctrl-C reaches both processes, so the copy gets it twice within moments.
_ECHO_S = 0.5
_PR_SET_PDEATHSIG = 1
_UNFINISHED = 255
_LONGEST_SUBJECT = 4000


class _Board:
    """What the copy tells the original, in memory that both have: its status, and the files that it works on."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1 + _LONGEST_SUBJECT)
        self.status = _UNFINISHED

    @property
    def status(self) -> int:
        return self._memory[0]

    @status.setter
    def status(self, value: int) -> None:
        self._memory[0] = value

    @property
    def subject(self) -> str:
        return self._memory[1:].rstrip(b"\0").decode(errors="replace")

    @subject.setter
    def subject(self, text: str) -> None:
        self._memory[1:] = text.encode(errors="replace")[:_LONGEST_SUBJECT].ljust(_LONGEST_SUBJECT, b"\0")


_board = _Board()


class CrashError(Exception):
    """The message names the files, and what to try."""


@contextmanager
def working_on(subject: str) -> Iterator[None]:
    """Within it, a crash is laid to this file."""
    before, _board.subject = _board.subject, subject
    try:
        yield
    finally:
        _board.subject = before


def ending(status: int) -> str:
    """status: as `subprocess` gives it."""
    if status >= 0:
        return f"ended with status {status}"
    return (
        f"crashed with {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"
    )


def supervised(work: Callable[[], int], subject: str) -> int:
    """The status that `work` gives. Raises `CrashError` if its process ends before that.

    subject: the files that a crash is laid to, where `working_on` names none.
    It is for a program that has started no thread yet. Where there is no fork, it just calls `work`.
    """
    if not hasattr(os, "fork"):
        return _unsupervised(work, subject)
    passed_on = [getattr(signal, name) for name in _PASSED_ON]
    # Until each process has its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
    # If the caller ignores it, the copy's status would be thrown away.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _board.status, _board.subject, original = _UNFINISHED, subject, os.getpid()
    try:
        copy = os.fork()
    except OSError:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return _unsupervised(work, subject)
    if copy == 0:
        _end_with(original)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            _interrupt_once()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if os.environ.get("SAMESIGHT_DEBUG") and sys.stderr:
            faulthandler.enable()
        _board.status = work()
        sys.exit(_board.status)

    received: set[int] = set()

    def pass_on(number: int, _: object) -> None:
        received.add(number)
        with suppress(ProcessLookupError):
            os.kill(copy, number)

    for number in passed_on:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = os.waitstatus_to_exitcode(os.waitpid(copy, 0)[1])
    if -status in received.union(getattr(signal, name) for name in _STOPPING):
        _end_by(-status)
    # Where a runtime crashes as it is unloaded, the status still agrees with the reports.
    if _board.status != _UNFINISHED:
        return _board.status
    raise CrashError(_explanation(status, _board.subject))


def _unsupervised(work: Callable[[], int], subject: str) -> int:
    """A model's own `sys.exit` must not pass for a verdict."""
    try:
        return work()
    except SystemExit as error:
        raise CrashError(
            f"the work on {subject} called sys.exit before it was done. Remove that call."
        ) from error


def _explanation(status: int, subject: str) -> str:
    what = f"the work on {subject}" if subject else "the work"
    if status == -signal.SIGKILL:
        return (
            f"{what} was killed, most likely for lack of memory. Use a smaller --size or --batch, or fewer --streams. "
            "A damaged file can ask for too much: copy or export it again."
        )
    early = " before it was done" if status >= 0 else ""
    return (
        f"{what} {ending(status)}{early}. A file may be damaged: copy or export it again. If it is sound, try another "
        "runner with --on, or another version of its runtime. SAMESIGHT_DEBUG=1 shows where it crashes."
    )


def _end_by(number: int) -> NoReturn:
    """A shell tells a command that was stopped from one that failed by how it ended."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)


def _interrupt_once() -> None:
    last = -_ECHO_S

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last >= _ECHO_S:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def _end_with(parent: int) -> None:
    """SIGKILL cannot be passed on."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGKILL)

    told = sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL) == 0
    if not told or os.getppid() != parent:
        threading.Thread(target=watch, daemon=True).start()
