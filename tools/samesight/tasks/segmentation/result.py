"""A class for each pixel of one image."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result


class SegmentationMap(Result):
    """A class for each pixel of one image.

    classes: (height, width) integers; -1 where the output was NaN.
    near_ties: the share of pixels whose two best scores were nearly tied, where the scores were seen.
    grid: for a map that was enlarged from classes, the centre of a cell and the cells' size, in x and then in y.
    """

    kind = "segmentation"
    NOT_FINITE: ClassVar[int] = -1
    __slots__ = ("classes", "grid", "near_ties")

    def __init__(
        self, classes: ArrayLike, near_ties: float | None = None, grid: Sequence[float] | None = None
    ) -> None:
        self.grid = None if grid is None else tuple(map(float, grid))
        if self.grid is not None and not (len(self.grid) == 4 and np.isfinite(self.grid).all()):
            raise SamesightError(f"grid is {grid!r:.60}. Give four numbers.")
        if near_ties is not None and not 0 <= near_ties <= 1:
            raise SamesightError(f"near_ties is {near_ties}. Give a share from 0 to 1.")
        self.near_ties = None if near_ties is None else float(near_ties)
        with explained("a segmentation map must be (height, width) integers"):
            values = as_array(classes)
        if values.ndim != 2 or values.dtype.kind not in "biu" or not values.size:
            raise SamesightError(
                f"a segmentation map must be (height, width) integers, not {values.dtype} {values.shape}."
            )
        lowest, highest = int(values.min()), int(values.max())
        if lowest < self.NOT_FINITE or highest >= 2**31:
            raise SamesightError(
                f"a segmentation map's classes run from {lowest} to {highest}. Use class ids."
            )
        narrowest = np.result_type(np.min_scalar_type(lowest), np.min_scalar_type(highest))
        self.classes: Array = values.astype(narrowest, copy=False)

    def __repr__(self) -> str:
        return f"SegmentationMap(classes={self.classes!r})"
