"""The C++ engine, on LiteRT."""

import ctypes
import os
import sys
import weakref
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from edgetpu.errors import EngineError
from edgetpu.runtimes.binding import EachTensor, library
from edgetpu.runtimes.session import TensorInfo
from samesight.plugin import Array, explained
from samesight.plugin.system import install_hint

_LIBRARY = "libLiteRt" + {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")


@cache
def load_litert() -> None:
    """Once the wheel's library is loaded, the C++ finds it by name."""
    package = find_spec("ai_edge_litert")
    if package is None or package.origin is None:
        raise EngineError(f"LiteRT is not installed. Run {install_hint('edgetpu')}.")
    with explained("cannot load LiteRT", f"Run {install_hint('edgetpu')}."):
        ctypes.CDLL(str(Path(package.origin).with_name(_LIBRARY)))


class LiteRtSession:
    def __init__(self, path: str, device: str, threads: int) -> None:
        load_litert()
        self._engine = ctypes.c_void_p()
        library().coral_open(os.fsencode(path), os.fsencode(device), threads, ctypes.byref(self._engine))
        # At exit a daemon thread may still be running it.
        weakref.finalize(self, library().coral_close, self._engine).atexit = False
        self.device: str = library().coral_device(self._engine).decode()
        sides: tuple[list[TensorInfo], list[TensorInfo]] = ([], [])

        def add(output: bool, name: bytes, dtype: bytes, shape: Any, rank: int, *quantisation: Any) -> None:
            text = name.decode(errors="replace")
            sides[output].append(
                TensorInfo(text, np.dtype(dtype.decode()), tuple(shape[:rank]), *quantisation)
            )

        library().coral_describe(self._engine, EachTensor(add))
        self.inputs, self.outputs = sides
        self._total = sum(tensor.size for tensor in self.outputs)
        self._pointers = (ctypes.c_void_p * len(self.inputs))()

    def run(self, inputs: Sequence[Array]) -> Array:
        joined = np.empty(self._total, np.float32)
        self._pointers[:] = [values.ctypes.data for values in inputs]
        library().coral_run(self._engine, self._pointers, joined.ctypes.data)
        return joined

    def reset(self) -> None:
        library().coral_reset(self._engine)
