"""A value for each pixel of one image."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result

QUANTITIES = ("depth", "matte", "image")
WHOLE = (0.0, 0.0, 1.0, 1.0)


class DenseMap(Result):
    """A value for each pixel of one image, at any resolution.

    values: (height, width), or for an image in colour (height, width, 3).
    quantity: "depth" for depth or disparity, "matte" for a matte or a map of text, or "image".
    window: the left, top, right and bottom of what the map covers, as fractions of the image's sides.
    """

    kind = "dense"
    __slots__ = ("quantity", "values", "window")

    def __init__(self, values: ArrayLike, quantity: str, window: Sequence[float] = WHOLE) -> None:
        if quantity not in QUANTITIES:
            raise SamesightError(f"quantity is {quantity!r:.40}. Choose from {', '.join(QUANTITIES)}.")
        self.quantity = quantity
        with explained("a dense map must be an array of numbers, and its window four numbers"):
            given, self.window = as_array(values), tuple(map(float, window))
        # A coarse map's outer cells may reach past the image.
        if not (
            len(self.window) == 4
            and all(-1 <= low < high <= 2 for low, high in (self.window[::2], self.window[1::2]))
        ):
            raise SamesightError(f"window is {window!r:.60}. Give left, top, right and bottom, from 0 to 1.")
        given = given[..., 0] if given.shape[2:] == (1,) else given
        in_colour = quantity == "image" and given.shape[2:] == (3,)
        if not (given.ndim == 2 or in_colour) or given.dtype.kind not in "biuf" or not given.size:
            shapes = "(height, width)" + " or (height, width, 3)" * (quantity == "image")
            raise SamesightError(
                f"a dense map of {quantity} must be {shapes} numbers, not {given.dtype} {given.shape}."
            )
        with np.errstate(over="ignore"):
            self.values: Array = np.array(given, np.float32, order="C")

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, in its own pixels."""
        return self.values.shape[1], self.values.shape[0]

    def with_values(self, values: Array) -> "DenseMap":
        return DenseMap(values, self.quantity, self.window)

    def __repr__(self) -> str:
        return f"DenseMap({self.quantity} of {self.values.shape})"
