"""The kernels' library, through ctypes."""

import ctypes
import shutil
import weakref
from collections.abc import Mapping, Sequence
from ctypes import c_bool, c_float, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import NamedTuple

from samesight.base.arrays import Array
from samesight.base.native import LIBRARY, compiler, load_library
from samesight.engine.operations import RANK, Operation
from samesight.engine.views import Buffer, View

Places = Mapping[Buffer, tuple[int, int]]
"""Each buffer's region, and its offset there."""
_FOLDER = Path(__file__).with_name("kernels")
# Those that have kernels of their own, by their numbers in instructions.h.
_TARGETS = {"portable": 0, "avx2": 1, "avx512": 2, "avx512_bf16": 4}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("region", c_int64),
        ("offset", c_int64),
        ("shape", c_int64 * RANK),
        ("strides", c_int64 * RANK),
    )


class _Activation(ctypes.Structure):
    _fields_ = (("function", c_int64), ("alpha", c_float), ("beta", c_float))


class _Operation(ctypes.Structure):
    _fields_ = (
        ("kind", c_int64),
        ("tensors", _Tensor * 5),
        ("window", c_int64 * 2 * 4),
        ("activation", _Activation),
        ("bounds", c_float * 2),
        ("epsilon", c_float),
        ("factor", c_float),
        ("feeds_next", c_int64),
        ("follows_relu", c_int64),
        ("in_pairs", c_int64),
    )


def has_kernels() -> bool:
    """Whether they are built, or can be."""
    return (_FOLDER / LIBRARY).exists() or (_FOLDER.exists() and bool(shutil.which(compiler())))


def _library() -> ctypes.CDLL:
    return _library_in(_FOLDER)


@cache
def _library_in(folder: Path) -> ctypes.CDLL:
    library = load_library(folder)
    for name, result, *arguments in (
        ("instructions", c_int64),
        ("lanes", c_int64, c_int64),
        ("widest_panel", c_int64, c_int64),
        ("program", c_void_p, c_void_p, c_int64, c_int64, c_int64),
        ("team", c_void_p, c_int64),
        ("free_program", None, c_void_p),
        ("free_team", None, c_void_p),
        ("run", c_bool, c_void_p, c_void_p, c_void_p, c_void_p),
    ):
        function = getattr(library, f"samesight_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Instructions(NamedTuple):
    name: str
    lanes: int
    widest_panel: int
    """How many outputs a product computes at once."""

    @property
    def has_pairs(self) -> bool:
        """Whether it multiplies pairs of bf16 values as fast as floats."""
        return self.name == "avx512_bf16"


def instruction_sets() -> list[Instructions]:
    """Those that this processor has, with the best last."""
    library = _library()
    return [
        Instructions(name, library.samesight_lanes(target), library.samesight_widest_panel(target))
        for name, target in _TARGETS.items()
        if target <= library.samesight_instructions()
    ]


def _tensor(view: View | None, places: Places) -> _Tensor:
    if view is None:
        return _Tensor(-1)
    assert view.is_inside and len(view.shape) <= RANK, view
    region, offset = places[view.buffer]
    shape = (*[1] * (RANK - len(view.shape)), *view.shape)
    strides = [*[0] * (RANK - len(view.shape)), *view.strides]
    if shape[-1] == 1:
        strides[-1] = 1
    return _Tensor(region, offset + view.offset, shape, tuple(strides))


class Team:
    """Threads that run one program at a time."""

    def __init__(self, threads: int) -> None:
        self.handle = _library().samesight_team(threads)
        if not self.handle:
            raise MemoryError(f"cannot start {threads} threads")
        # At exit, a daemon thread may still be using it.
        weakref.finalize(self, _library().samesight_free_team, self.handle).atexit = False


class Program:
    """Operations that run one after another with no return to Python."""

    def __init__(
        self, operations: Sequence[Operation], places: Places, instructions: Instructions, threads: int
    ) -> None:
        records = (_Operation * len(operations))()
        for at, each in enumerate(operations):
            tensors = tuple(_tensor(view, places) for view in each.views)
            records[at] = _Operation(
                each.kind,
                tensors,
                each.window,
                each.activation,
                each.bounds,
                each.epsilon,
                each.factor,
                each.feeds_next,
                each.follows_relu,
                each.in_pairs,
            )
        target = _TARGETS[instructions.name]
        self._handle = _library().samesight_program(records, len(records), target, threads)
        if not self._handle:
            raise MemoryError("cannot prepare the kernels")
        weakref.finalize(self, _library().samesight_free_program, self._handle).atexit = False

    def run(self, team: Team, addresses: Array, seconds: Array | None = None) -> None:
        """addresses: of each region. seconds: float64, which gain each operation's time."""
        timed = None if seconds is None else seconds.ctypes.data
        if not _library().samesight_run(self._handle, team.handle, addresses.ctypes.data, timed):
            raise MemoryError("the kernels have no room to work in")
