"""A process apart, for native code that may crash, print, or fight others over threads."""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing.connection import Pipe
from typing import Any, TypeVar

import numpy as np
from typing_extensions import Self

from samesight.base import inheriting
from samesight.base.crashes import ending
from samesight.base.errors import SamesightError, brief

T = TypeVar("T")
_Message = tuple[bytes, list[slice], int]
"""A pickle, where its arrays lie in a shared file, and how much of that file it needs."""
_ALIGNMENT = 64
_QUOTED_BYTES = 300


class _SharedFile:
    """Carries a pickle's arrays to another process, with one copy and no system call."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._view = descriptor, memoryview(b"")

    def dump(self, value: object) -> _Message:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(value, 5, buffer_callback=buffers.append)
        spans, end = [], 0
        for buffer in buffers:
            start = end + -end % _ALIGNMENT
            spans.append(slice(start, end := start + buffer.raw().nbytes))
        # Vector code may read a little past an array's end.
        end += _ALIGNMENT
        if end > len(self._view):
            # Unlike truncating, this finds a full disk now, and not as a bus error.
            os.lseek(self._descriptor, 0, os.SEEK_SET)
            os.write(self._descriptor, bytes(end))
        view = self.view(end)
        for span, buffer in zip(spans, buffers, strict=True):
            if span.stop > span.start:
                view[span] = buffer.raw()
        return body, spans, end

    def view(self, size: int) -> memoryview:
        if size > len(self._view):
            self._view = memoryview(mmap.mmap(self._descriptor, size))
        return self._view


def _loaded(message: _Message, memory: Any) -> Any:
    """Its arrays lie in `memory`."""
    return pickle.loads(message[0], buffers=[memory[span] for span in message[1]])


class Child:
    """Calls functions in one other process, until it is closed. What they print is kept for an error's message."""

    def __init__(self, name: str, *, quiet: bool = True) -> None:
        """Unless it is quiet, it prints where this process does."""
        self._name = name
        self._log, *files = self._files = [tempfile.TemporaryFile(buffering=0) for _ in range(4)]  # noqa: SIM115
        self._there, self._lent, self._spare = (_SharedFile(file.fileno()) for file in files)
        self._borrowed: Callable[[], object] = lambda: None
        self._pipe, theirs = Pipe()
        handles, passing = inheriting.passed(theirs, [file.fileno() for file in files])
        # The working directory must not hide a module.
        code = f"import sys; sys.path[:] = filter(None, sys.path); from {__name__} import serve; serve(*{handles})"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", code],
                stdin=subprocess.DEVNULL,
                stdout=self._log if quiet else None,
                stderr=self._log if quiet else None,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                **passing,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], *arguments: Any, patience_s: float | None = None) -> T:
        """Raises `RuntimeError` for whatever went wrong there, but a `SamesightError` as it is."""
        start = self._log.seek(0, os.SEEK_END)
        # An answer's arrays stay in the shared file. While any of them lives, later answers are copied out of another.
        lends = self._borrowed() is None
        try:
            self._pipe.send((self._there.dump((function, arguments)), lends))
            if patience_s and not self._pipe.poll(patience_s):
                raise RuntimeError(f"{self._name} hung")
            message = self._pipe.recv()
            memory = np.frombuffer(
                (self._lent if lends else self._spare).view(message[2]), np.uint8, message[2]
            )
            if lends:
                self._borrowed = weakref.ref(memory)
            answer: T
            answer, error = _loaded(message, memory if lends else memory.copy())
        except (EOFError, ConnectionError):
            error = f"{self._name} {ending(self._process.wait())}"
        if isinstance(error, SamesightError):
            raise error
        if error:
            self._log.seek(max(start, self._log.seek(0, os.SEEK_END) - _QUOTED_BYTES))
            said = " ".join(self._log.read().decode(errors="replace").split())
            raise RuntimeError(f"{error} ({said})" if said else error)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
        for file in self._files:
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def serve(*handles: int) -> None:
    # Ctrl-C reaches the parent too, which then closes it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pipe, files = inheriting.received(handles)
    incoming, lent, spare = map(_SharedFile, files)
    while True:
        # If the parent is gone, this ends the child.
        message, lends = pipe.recv()
        outgoing = lent if lends else spare
        try:
            function, arguments = _loaded(message, incoming.view(message[2]))
            pipe.send(outgoing.dump((function(*arguments), None)))
        except Exception as error:
            pipe.send(outgoing.dump((None, error if isinstance(error, SamesightError) else brief(error))))
