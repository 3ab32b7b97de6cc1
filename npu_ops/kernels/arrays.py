"""Rotated IoU on NumPy arrays. The harness gets it from here, with no framework."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.kernels import binding, exact


def overlaps(
    first: NDArray[Any], second: NDArray[Any], of_first: bool, out: NDArray[Any], threads: int
) -> None:
    """first: (n, 5). second: (m, 5). out: contiguous float32 or float64, (n, m) or for aligned boxes (n,)."""
    first, second = (np.ascontiguousarray(boxes, np.float64) for boxes in (first, second))
    assert first.shape == (len(out), 5) and second.shape == (out.shape[-1], 5)
    job = binding.Overlapping(
        first.ctypes.data,
        second.ctypes.data,
        len(first),
        len(second),
        out.ndim == 1,
        of_first,
        out.itemsize == 8,
    )
    doubtful = binding.library().npu_ops_overlaps(job, out.ctypes.data, binding.execution(threads))
    binding.check(doubtful >= 0)
    if doubtful:
        settle = cache(exact.overlap)
        for place in np.argwhere(out < 0):
            out[*place] = settle(tuple(first[place[0]].tolist()), tuple(second[place[-1]].tolist()), of_first)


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
