"""kernels.h for Python, without torch. Callers check their shapes: nothing from here on does."""

import ctypes
from ctypes import POINTER, Structure, c_bool, c_double, c_int64, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from samesight.plugin.system import load_library


class Instructions(IntEnum):
    PORTABLE = 0
    AVX2 = 1
    AVX512 = 2


class Execution(Structure):
    _fields_ = (("instructions", c_int64), ("threads", c_int64))


class Pooling(Structure):
    _fields_ = (
        ("doubles", c_bool),
        ("shape", c_int64 * 4),
        ("strides", c_int64 * 4),
        ("rois", c_void_p),
        *((name, c_int64) for name in ("count", "pooled_height", "pooled_width", "sampling_ratio")),
        ("spatial_scale", c_double),
        ("aligned", c_bool),
        ("clockwise", c_bool),
    )


class Overlapping(Structure):
    _fields_ = (
        ("first", c_void_p),
        ("second", c_void_p),
        ("rows", c_int64),
        ("columns", c_int64),
        *((name, c_bool) for name in ("aligned", "of_first", "doubles")),
    )


class Suppressing(Structure):
    _fields_ = (
        ("boxes", c_void_p),
        ("group_ends", c_void_p),
        ("groups", c_int64),
        ("threshold", c_double),
        ("doubles", c_bool),
    )


@cache
def library() -> ctypes.CDLL:
    loaded = load_library(Path(__file__).parent)
    signatures: dict[str, tuple[Any, ...]] = {
        "roi_align": (c_bool, POINTER(Pooling), c_void_p, c_void_p),
        "roi_align_backward": (c_bool, POINTER(Pooling), c_void_p, c_void_p),
        "overlaps": (c_int64, POINTER(Overlapping), c_void_p),
        "nms": (c_bool, POINTER(Suppressing), c_void_p),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(loaded, f"npu_ops_{name}")
        function.restype, function.argtypes = result, [*arguments, Execution]
    return loaded


@cache
def instructions() -> Instructions:
    return Instructions(library().npu_ops_instructions())


def execution(threads: int) -> Execution:
    return Execution(instructions(), threads)


def check(fitted: bool) -> None:
    if not fitted:
        raise MemoryError("npu_ops ran out of memory. Give it fewer boxes at a time.")
