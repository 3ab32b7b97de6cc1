"""What the search asks of a file format. A graph of a backend's own kind may have a method `editor` that gives one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from samesight.base.arrays import Array
from samesight.models.types import Graph

Extremes = Mapping[str, tuple[float, float]]
"""The least and the greatest value of each tensor, with zero between them."""


class Node(NamedTuple):
    name: str
    kind: str
    attributes: Mapping[str, Any]
    """With the defaults, and with what an older version of the format implies."""


class Operator(NamedTuple):
    """One that computes on the image. It reads tensors by the names that they had before any rounding."""

    name: str
    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    has_weights: bool
    joins: bool
    """Whether it puts tensors side by side."""


class Quantiser(NamedTuple):
    tensor: str
    low: float
    high: float
    steps: int

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.steps

    def spanning(self, low: float, high: float) -> "Quantiser":
        """With zero on a step."""
        step = (high - low) / self.steps
        low = round(low / step) * step
        return self._replace(low=low, high=low + self.steps * step)


Unround = Callable[[Array, Array], Array]
"""From a rounded constant and its steps to the reference's own values, or else to itself."""


class Simulation(Protocol):
    """A quantised graph that computes in float, and rounds where it is told to."""

    @property
    def operators(self) -> Sequence[Operator]: ...

    @property
    def quantisers(self) -> Sequence[Quantiser]: ...

    def write(
        self, quantisers: Sequence[Quantiser | None], exact: Collection[int], unround: Unround, folder: Path
    ) -> Graph:
        """quantisers: in place of its own. exact: the operators whose constants are not rounded.

        The bias of a layer has the scale of its input, and so is not rounded either once that has changed.
        """

    def extremes(self, tensors: Sequence[str], batches: Sequence[Sequence[Array]], threads: int) -> Extremes:
        """With no tensor rounded."""

    def how_to_calibrate(self) -> str:
        """A sentence, in the words of the tool that made the file."""

    def how_to_leave_out(self, operators: Sequence[Operator]) -> str: ...


class Editor(Protocol):
    @property
    def nodes(self) -> Sequence[Node]: ...

    @property
    def conventions(self) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """For the kinds of node that frameworks define in several ways, the attributes of each way."""

    def constants(self) -> Mapping[str, Array]:
        """Those that hold real numbers."""

    def write(self, changes: Mapping[int, Mapping[str, Any]], folder: Path) -> Graph:
        """changes: new attributes, by the node's place."""

    def how_to_set(self, kind: str, attributes: Mapping[str, Any]) -> str: ...

    def simulation(self, reference: "Editor | None") -> Simulation | None:
        """None if it rounds no tensor to a fixed range."""
