"""The sums that sensitivity analysis keeps for one layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from samesight.base.arrays import Array
from samesight.core.plan import Sensitivity

Batch = TypeVar("Batch")
_IMAGES_FOR_ERRORS = 4


def for_errors(batches: Sequence[Batch]) -> Sequence[Batch]:
    """An error is a mean over millions of values, so a few images settle it. An extreme needs all of them."""
    return batches[:: math.ceil(len(batches) / _IMAGES_FOR_ERRORS)]


@dataclass
class SensitivitySums:
    arithmetic: float = 0.0
    error: float = 0.0
    """The sum of its squares, as `energy` is of the output's."""
    energy: float = 0.0
    largest: float = 0.0

    def holds(self, *magnitudes: float) -> None:
        """An infinity in fp32, as in an attention mask, is as well in any precision."""
        self.largest = max([self.largest, *filter(math.isfinite, magnitudes)])

    def layer(self, name: str, ranges: Array | None = None, lowers: bool = True) -> Sensitivity:
        error = self.error / self.energy if self.energy else 0.0
        return Sensitivity(
            name, self.arithmetic, math.inf if math.isnan(error) else error, self.largest, ranges, lowers
        )
