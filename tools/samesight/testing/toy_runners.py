"""A runner that calls a Python function, for testing what surrounds runners without a framework."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samesight.base.arrays import Array
from samesight.models.types import Graph
from samesight.runners.base import Runner


@dataclass(frozen=True)
class FunctionGraph(Graph):
    function: Callable[[Array], dict[str, Array]]
    own_runner: str = "function"
    precision: str = "fp32"


class FunctionRunner(Runner):
    graphs = (FunctionGraph,)
    has_streams = has_batches = True
    closed = False

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.graph.function(inputs[0])

    def close(self) -> None:
        self.closed = True
