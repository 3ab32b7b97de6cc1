"""kernels.h for Python. Callers check their shapes: nothing from here on does."""

import ctypes
from ctypes import POINTER, Structure, c_bool, c_double, c_int64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path

import torch

from samesight.plugin.system import load_library

TYPES = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
DTYPES = {code: dtype for dtype, code in TYPES.items()}


class Instructions(IntEnum):
    PORTABLE = 0
    AVX2 = 1
    AVX512 = 2
    AVX512_VNNI = 3
    AVX512_BF16 = 4


class Method(IntEnum):
    FLOAT = 0
    WINOGRAD = 1
    BFLOAT16 = 2
    BYTES = 3
    GROUPED = 4


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class Filter(Structure):
    _fields_ = _fields(c_int64, "method outputs channels size stride padding")


class Convolution(Structure):
    _fields_ = (
        ("filter", Filter),
        *_fields(c_int64, "batch height width input_type output_type"),
        *_fields(c_void_p, "input weights bias gain scale totals residual"),
        *_fields(c_int64, "residual_shift relu"),
        ("output", c_void_p),
    )


class Normalisation(Structure):
    _fields_ = (
        *_fields(c_int64, "batch height width channels groups"),
        ("epsilon", c_double),
        ("output_type", c_int64),
        *_fields(c_void_p, "input weight bias residual"),
        *_fields(c_int64, "residual_shift relu"),
        ("output", c_void_p),
    )


class Level(Structure):
    _fields_ = (("features", c_void_p), *_fields(c_int64, "height width"), ("scale", c_double))


class Pooling(Structure):
    _fields_ = (
        ("levels", POINTER(Level)),
        *_fields(c_int64, "level_count batch channels rois size sampling_ratio aligned type"),
        *_fields(c_void_p, "boxes places output"),
    )


_SIGNATURES = {
    "instructions": (c_int64,),
    "packed_bytes": (c_int64, POINTER(Filter)),
    "pack": (None, POINTER(Filter), c_void_p, c_void_p, c_int64),
    "convolve": (c_bool, POINTER(Convolution), c_int64, c_int64),
    "group_norm": (c_bool, POINTER(Normalisation), c_int64, c_int64),
    "roi_align": (c_bool, POINTER(Pooling), c_int64, c_int64),
    "nms": (c_bool, c_void_p, c_void_p, c_int64, c_int64, c_double, c_int64, c_void_p, c_int64),
    "paste_runs": (c_int64, c_void_p, c_int64, c_void_p, c_int64, c_int64, c_void_p, c_int64),
    "find_peaks": (c_bool, c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p, c_int64),
}


@cache
def library() -> ctypes.CDLL:
    """Loaded after torch, it shares torch's OpenMP threads."""
    loaded = load_library(Path(__file__).parent)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, f"detectors_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


@cache
def instructions() -> Instructions:
    """The most that this processor has."""
    return Instructions(library().detectors_instructions())


def check(done: bool) -> None:
    if not done:
        raise MemoryError("a kernel of detectors ran out of memory")
