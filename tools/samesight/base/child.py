"""A process apart, for native code that may crash, print, or fight others over threads."""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self, TypeVar

from samesight.base.errors import SamesightError, brief

T = TypeVar("T")
_ALIGNMENT = 64
_QUOTED_BYTES = 300


class _Channel:
    """One end of a pipe of pickles. Their arrays go through a shared file, which takes one copy and no system call."""

    def __init__(self, pipe: Connection, outgoing: int, incoming: int) -> None:
        self.pipe, self._outgoing, self._incoming = pipe, outgoing, incoming
        self._views = {outgoing: memoryview(b""), incoming: memoryview(b"")}

    def send(self, value: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(value, 5, buffer_callback=buffers.append)
        spans, end = [], 0
        for buffer in buffers:
            start = end + -end % _ALIGNMENT
            spans.append(slice(start, end := start + buffer.raw().nbytes))
        if end > len(self._views[self._outgoing]):
            # Unlike truncating, this finds a full disk now, and not as a bus error.
            os.pwrite(self._outgoing, bytes(end), 0)
        view = self._view(self._outgoing, end)
        for span, buffer in zip(spans, buffers, strict=True):
            if span.stop > span.start:
                view[span] = buffer.raw()
        self.pipe.send((body, spans, end))

    def receive(self, copy: bool) -> Any:
        """Without a copy, its arrays last until the next message."""
        body, spans, end = self.pipe.recv()
        view = self._view(self._incoming, end)
        return pickle.loads(body, buffers=[bytearray(view[span]) if copy else view[span] for span in spans])

    def _view(self, file: int, size: int) -> memoryview:
        if size > len(self._views[file]):
            self._views[file] = memoryview(mmap.mmap(file, size))
        return self._views[file]


class Child:
    """Calls functions in one other process, until it is closed. What they print is kept for an error's message."""

    def __init__(self, name: str, *, quiet: bool = True) -> None:
        """Unless it is quiet, it prints where this process does."""
        self._name = name
        self._files = [tempfile.TemporaryFile(buffering=0) for _ in range(3)]  # noqa: SIM115
        self._log, there, back = self._files
        ours, theirs = Pipe()
        self._channel = _Channel(ours, there.fileno(), back.fileno())
        descriptors = [theirs.fileno(), back.fileno(), there.fileno()]
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve(*{descriptors})"],
                stdin=subprocess.DEVNULL,
                stdout=self._log if quiet else None,
                stderr=self._log if quiet else None,
                pass_fds=descriptors,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Raises `RuntimeError` for whatever went wrong there, but a `SamesightError` as it is."""
        start = self._log.seek(0, os.SEEK_END)
        try:
            self._channel.send((function, arguments))
            answer: T
            answer, error = self._channel.receive(copy=True)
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
        self._channel.pipe.close()
        for file in self._files:
            file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def ending(status: int) -> str:
    return f"crashed with {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"


def serve(pipe: int, outgoing: int, incoming: int) -> None:
    # Ctrl-C reaches the parent too, which then closes it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = _Channel(Connection(pipe), outgoing, incoming)
    while True:
        try:
            function, arguments = channel.receive(copy=False)
            channel.send((function(*arguments), None))
        except Exception as error:
            # If the parent is gone, this ends the child.
            channel.send((None, error if isinstance(error, SamesightError) else brief(error)))
