"""What the search works on, and what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from samesight.base.arrays import Array

UNNAMED = "unnamed"
"""The stage of layers whose file does not say where they belong."""
ONLY_QUANTISATION = "No known cause but quantisation itself."
"""How the clue begins that puts a difference down to it."""


class Layer(NamedTuple):
    """One whose output both sides have."""

    name: str
    kind: str
    stage: str
    limits: tuple[float, float] | None = None
    """The range that the port quantises its output to."""
    unpaired: str = ""
    """Where it is no one layer on both sides, but all between two tensors that they share: a sentence on that."""


class Measure(NamedTuple):
    error: float
    """The root mean square of the difference over the reference's. For whole numbers, the share that changed.

    It is NaN for a layer that could not be run by itself."""
    problem: str = ""
    """One of "overflow", "nan", "saturated" and "shape", or empty."""
    detail: str = ""


class Pair(Protocol):
    """A model and its port, on one image."""

    layers: Sequence[Layer]
    can_join: bool
    """Whether `joined` and `save` work."""

    def expected(self, index: int) -> Array: ...

    def apart(self, start: int, end: int) -> Mapping[int, Array]:
        """The port's output of each of these layers, each from the reference's inputs."""

    def joined(self, start: int, end: int) -> Mapping[int, Array]:
        """The same layers as one subgraph, with no inner tensor exposed. It gives those that later layers read."""

    def save(self, start: int, end: int, folder: Path) -> Mapping[str, str]:
        """Writes that subgraph, with its inputs and the reference's outputs, and says how it is run."""


class Cost(NamedTuple):
    """What one layer's rounding does with all others in float. Or several's, if the search did not split them."""

    names: Sequence[str]
    kinds: Sequence[str]
    loss: float | None
    """In percent of the reference's metric, for results that have one."""
    share: float
    """How far it moves the results, as a part of what all the rounding does."""


class Ranking(NamedTuple):
    costs: Sequence[Cost]
    """The largest first."""
    layers: int
    images: int
    losses: tuple[float | None, float | None]
    """The port's on those images, as it is and with the ranked layers in float."""
    difference_left: float
    advice: str


@dataclass(frozen=True)
class Trail:
    """The error by depth, and where it starts."""

    image: str
    layers: Sequence[Layer]
    measures: Sequence[Measure]
    """Of each layer by itself."""
    tolerance: float
    subgraph: range | None
    """The first layer that differs, or else the fewest that do so together."""
    departure: Measure | None
    hidden: bool
    """Whether the fault goes away when the subgraph's inner tensors are exposed."""
    runs: int
    notes: Sequence[str] = ()
    ranking: Ranking | None = None

    @property
    def first(self) -> Layer | None:
        """None where the difference starts in a part that could not be paired."""
        layer = self.layers[self.subgraph[0]] if self.subgraph else None
        return None if layer is None or layer.unpaired else layer

    @property
    def problems(self) -> list[tuple[Layer, Measure]]:
        return [pair for pair in zip(self.layers, self.measures, strict=True) if pair[1].problem]
