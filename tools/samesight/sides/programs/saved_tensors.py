"""The tensors that a program saved, or that our hooks saved for it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import explained
from samesight.base.limits import check_size
from samesight.sides.programs.hooks import sitecustomize
from samesight.sides.programs.hooks.sitecustomize import LOADED, MOST_BYTES, MOST_CALLS, MOST_TENSORS, SPLICED

HOOK = Path(sitecustomize.__file__)
_TYPES = {"f32": "<f4", "f16": "<f2", "u8": "u1", "i8": "i1"}
_NAME = re.compile(
    r"(?:(?P<call>\d+)\.)?(?P<role>input|output)_?(?P<place>\d*)(?:-(?P<name>[^.]*))?"
    rf"(?:\.(?P<shape>\d+(?:x\d+)*))?\.(?P<type>npy|{'|'.join(_TYPES)})",
    re.IGNORECASE,
)
_ADVICE = "Name it like input.f32, output0.f32 or input.1x3x640x640.u8, and write the whole tensor."
_HEADER_BYTES = 4096


class Call(NamedTuple):
    """One run of a network. A tensor whose file gives no shape has one axis."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    number: int = 0


class Splice(NamedTuple):
    """Values to put in the place of a program's own, for one run."""

    call: int
    role: str
    """ "input" or "output"."""
    place: int
    """Among the call's tensors of that role."""
    values: Array


def write_splices(folder: Path, splices: Iterable[Splice]) -> None:
    for call, role, place, values in splices:
        (folder / SPLICED).mkdir(exist_ok=True)
        np.save(folder / SPLICED / f"{call}.{role}{place}.npy", values)


def read_loaded(folder: Path) -> set[Path]:
    """The models' files that the hooks saw."""
    names = (folder / LOADED).read_bytes().split(b"\0") if (folder / LOADED).is_file() else []
    return {Path(os.fsdecode(name)) for name in names if name}


def read_calls(folder: Path) -> list[Call]:
    """In their order."""
    named = []
    for path in sorted({*folder.glob("*")} - {folder / LOADED, folder / SPLICED})[
        : 2 * MOST_CALLS * MOST_TENSORS
    ]:
        with explained(f"cannot use the saved tensor {path.name}", _ADVICE):
            if not (found := _NAME.fullmatch(path.name)):
                raise ValueError("its name says nothing")
            check_size(path, MOST_BYTES + _HEADER_BYTES)
            named.append((int(found["call"] or 0), int(found["place"] or 0), found, _read(path, found)))
    calls: dict[int, Call] = {}
    for call, _, found, values in sorted(named, key=lambda each: each[:2]):
        own = calls.setdefault(call, Call({}, {}, call))
        tensors = own.inputs if found["role"].lower() == "input" else own.outputs
        name = unquote(found["name"] or "")
        tensors[name if name and name not in tensors else f"{name or 'output'}{len(tensors)}"] = values
    return list(calls.values())


def _read(path: Path, name: re.Match[str]) -> Array:
    if name["type"].lower() == "npy":
        return np.asarray(np.load(path, allow_pickle=False))
    values = np.frombuffer(path.read_bytes(), _TYPES[name["type"].lower()])
    return values.reshape([*map(int, name["shape"].lower().split("x"))] if name["shape"] else -1)
