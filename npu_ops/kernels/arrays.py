"""Rotated IoU on NumPy arrays. The harness gets it from here, with no framework."""

import logging
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.kernels import binding, exact
from samesight import SamesightError


def overlaps(
    first: NDArray[Any], second: NDArray[Any], of_first: bool, out: NDArray[Any], threads: int
) -> None:
    """first: (n, 5). second: (m, 5). out: contiguous float32 or float64, (n, m) or for aligned boxes (n,)."""
    first, second = (np.ascontiguousarray(boxes, np.float64) for boxes in (first, second))
    assert first.shape == (len(out), 5) and second.shape == (out.shape[-1], 5)
    doubtful = (
        _compute(first, second, of_first, out, threads) if _has_kernels() else _mark_near(first, second, out)
    )
    if doubtful:
        settle = cache(exact.overlap)
        for place in np.argwhere(out < 0):
            out[tuple(place)] = settle(
                tuple(first[place[0]].tolist()), tuple(second[place[-1]].tolist()), of_first
            )


@cache
def _has_kernels() -> bool:
    try:
        binding.library()
    except SamesightError as error:
        logging.getLogger("samesight").warning("Rotated boxes take a far slower path: %s", error)
        return False
    return True


def _mark_near(first: NDArray[Any], second: NDArray[Any], out: NDArray[Any]) -> int:
    """Gives -1 to the pairs that may meet, and 0 to the others. Returns how many may."""
    first, second = (
        np.where((np.isfinite(boxes).all(1) & (boxes[:, 2:4] > 0).all(1))[:, None], boxes, np.nan)
        for boxes in (first, second)
    )
    first = first if out.ndim == 1 else first[:, None]
    with np.errstate(over="ignore"):
        reach = (first[..., 2:4].sum(-1) + second[:, 2:4].sum(-1)) / 2
        near = np.abs(first[..., :2] - second[:, :2]).max(-1) <= reach
    out[...] = np.where(near, -1, 0)
    return int(near.sum())


def _compute(
    first: NDArray[Any], second: NDArray[Any], of_first: bool, out: NDArray[Any], threads: int
) -> int:
    """Gives -1 to the pairs that doubles cannot settle, and returns how many there are."""
    job = binding.Overlapping(
        first.ctypes.data,
        second.ctypes.data,
        len(first),
        len(second),
        out.ndim == 1,
        of_first,
        out.itemsize == 8,
    )
    doubtful: int = binding.library().npu_ops_overlaps(job, out.ctypes.data, binding.execution(threads))
    binding.check(doubtful >= 0)
    return doubtful


def iou(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Of (..., 5) boxes with clockwise angles, with broadcasting."""
    if first.ndim == second.ndim == 3 and first.shape[1] == len(second) == 1:
        table = np.empty((len(first), second.shape[1]))
        overlaps(first[:, 0], second[0], False, table, 1)
        return table
    first, second = np.broadcast_arrays(first, second)
    out = np.empty(first.shape[:-1])
    overlaps(first.reshape(-1, 5), second.reshape(-1, 5), False, out.reshape(-1), 1)
    return out
