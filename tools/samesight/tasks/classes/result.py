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
        self.probabilities: Floats = as_given(probabilities).probabilities
        if not are_probabilities(self.probabilities):
            raise SamesightError(NOT_PROBABILITIES)

    def top(self, count: int = 5) -> list[tuple[int, float]]:
        """The most probable classes with their probabilities, best first."""
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(int(index), float(self.probabilities[index])) for index in order]

    def __repr__(self) -> str:
        return f"Classes(top={self.top()})"


def as_given(scores: ArrayLike) -> Classes:
    """A port's, which may be out of range. That is then its fault, and no bad input."""
    result = Classes.__new__(Classes)
    with explained("probabilities must be numbers"):
        result.probabilities = as_array(scores, np.float64)
    if result.probabilities.ndim != 1:
        raise SamesightError(f"probabilities must be one row of numbers, not {result.probabilities.shape}.")
    return result


def are_probabilities(scores: Array) -> bool:
    """Those that are finite."""
    return not (((scores < 0) | (scores > 1.01)) & np.isfinite(scores)).any()


NOT_PROBABILITIES = "probabilities must be numbers from 0 to 1. Apply softmax first."
PROBABILITY_STEP = 1 / 256
"""Of the output of an 8-bit softmax or sigmoid."""


def is_quantised(probabilities: Array) -> bool:
    return bool(np.all(probabilities < 1) and np.all(probabilities % PROBABILITY_STEP == 0))
