"""edgetpu/cpp/c_api.cc through ctypes, which releases the GIL for each call."""

import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    byref,
    c_bool,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_void_p,
    string_at,
)
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from edgetpu.errors import ArgumentError, EngineError
from samesight.plugin import StrPath
from samesight.plugin.system import load_library

EachTensor = CFUNCTYPE(None, c_bool, c_char_p, c_char_p, POINTER(c_int), c_int, c_float, c_int)
EachDevice = CFUNCTYPE(None, c_char_p, c_char_p, c_int)
_TakeBytes = CFUNCTYPE(None, c_void_p, c_size_t)
_INVALID_ARGUMENT = 1
# The result and the parameters. An int is a status.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "coral_last_error": (c_char_p,),
    "coral_check_file": (c_int, c_char_p, c_void_p, c_void_p, _TakeBytes),
    "coral_open": (c_int, c_char_p, c_char_p, c_int, c_void_p),
    "coral_close": (None, c_void_p),
    "coral_device": (c_char_p, c_void_p),
    "coral_describe": (None, c_void_p, EachTensor),
    "coral_run": (c_int, c_void_p, c_void_p, c_void_p),
    "coral_reset": (c_int, c_void_p),
    "coral_list_devices": (c_int, EachDevice),
    "coral_probe": (c_int, c_char_p),
    "coral_claim": (c_int, c_char_p, c_void_p, c_void_p),
    "coral_release": (None, c_void_p),
    "coral_resize": (c_int, c_void_p, c_void_p, c_void_p, c_void_p),
}


@cache
def library() -> CDLL:
    loaded = load_library(Path(__file__).parents[1] / "cpp")
    for name, (result, *parameters) in _FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
        if result is c_int:
            function.errcheck = _raise_for_status
    return loaded


def _raise_for_status(status: int, *_: object) -> None:
    if status:
        kind = ArgumentError if status == _INVALID_ARGUMENT else EngineError
        raise kind(os.fsdecode(library().coral_last_error()))


class FileFacts(NamedTuple):
    for_edgetpu: bool
    may_compute_shapes: bool
    """Whether its outputs' shapes may be known only once it has run."""
    mended: bytes | None
    """If TFLite's kernels would misread its filters' scales, the same model with a scale for each channel."""


def checked_file(path: StrPath) -> FileFacts:
    """It raises for a file that is missing, foreign or damaged."""
    for_edgetpu, may_compute_shapes = c_bool(), c_bool()
    mended: list[bytes] = []
    take = _TakeBytes(lambda start, size: mended.append(string_at(start, size)))
    library().coral_check_file(os.fsencode(path), byref(for_edgetpu), byref(may_compute_shapes), take)
    return FileFacts(for_edgetpu.value, may_compute_shapes.value, mended[0] if mended else None)
