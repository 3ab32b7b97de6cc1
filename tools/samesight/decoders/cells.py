"""The cells of a feature pyramid, finest stride first and row by row."""

from functools import lru_cache

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders.scores import follow
from samesight.inputs.settings import Size

_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
# That of the exporters' lists of detections, though a small input may have as many cells.
LIST_LENGTH = 300


def level(size: Size, stride: int) -> Array:
    """(cells, 2): each one's column and row."""
    return np.indices((-(-size.height // stride), -(-size.width // stride))).reshape(2, -1)[::-1].T


def strides_of(size: Size, count: int | None) -> tuple[int, ...]:
    """Those of the usual pyramid that has so many cells, or none."""
    for strides in _PYRAMIDS:
        if sum((-size.height // stride) * (-size.width // stride) for stride in strides) == count:
            return strides
    return ()


@lru_cache(8)
def grid(size: Size, count: int) -> Array:
    """(count, 3): each cell's column, row and stride."""
    if not (strides := strides_of(size, count)):
        raise SamesightError(f"{count:,} rows are no grid over an input of {size}. Try another --decoder.")
    return np.vstack([np.insert(level(size, stride), 2, stride, axis=1) for stride in strides])


def is_in_place(rows: Array, size: Size) -> bool:
    """Whether the rows start with a position that follows their cells."""
    if not strides_of(size, len(rows)):
        return False
    cells = grid(size, len(rows))
    return bool(
        follow(np.nan_to_num(rows[:, :1], posinf=0, neginf=0), (cells[:, 0] + 0.5) * cells[:, 2]).all()
    )
