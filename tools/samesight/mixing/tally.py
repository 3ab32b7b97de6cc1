"""The sums that a survey keeps for one layer."""

import math
from dataclasses import dataclass

from samesight.mixing.plan import Layer
from samesight.results.types import Array


@dataclass
class Tally:
    arithmetic: float = 0.0
    error: float = 0.0
    """The sum of its squares, as `energy` is of the output's."""
    energy: float = 0.0
    largest: float = 0.0

    def holds(self, *magnitudes: float) -> None:
        """An infinity in fp32, as in an attention mask, is as well in any precision."""
        self.largest = max([self.largest, *filter(math.isfinite, magnitudes)])

    def layer(self, name: str, ranges: Array | None = None, lowers: bool = True) -> Layer:
        error = self.error / self.energy if self.energy else 0.0
        return Layer(
            name, self.arithmetic, math.inf if math.isnan(error) else error, self.largest, ranges, lowers
        )
