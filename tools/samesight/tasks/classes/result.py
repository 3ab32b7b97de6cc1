"""A classifier's answer for one image."""

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Array, Floats, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result


class Classes(Result):
    """A classifier's answer for one image. probabilities: (C,), by class index."""

    kind = "classes"
    __slots__ = ("probabilities",)

    def __init__(self, probabilities: ArrayLike) -> None:
        with explained("probabilities must be numbers"):
            self.probabilities: Floats = as_array(probabilities, np.float64)
        finite = self.probabilities[np.isfinite(self.probabilities)]
        if self.probabilities.ndim != 1 or ((finite < 0) | (finite > 1.01)).any():
            raise SamesightError("probabilities must be one row of numbers from 0 to 1. Apply softmax first.")

    def top(self, count: int = 5) -> list[tuple[int, float]]:
        """The most probable classes with their probabilities, best first."""
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(int(index), float(self.probabilities[index])) for index in order]

    def __repr__(self) -> str:
        return f"Classes(top={self.top()})"


PROBABILITY_STEP = 1 / 256
"""Of the output of an 8-bit softmax or sigmoid."""


def is_quantised(probabilities: Array) -> bool:
    return bool(np.all(probabilities < 1) and np.all(probabilities % PROBABILITY_STEP == 0))
