"""A runner that calls a Python function, for testing what surrounds runners without a framework."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from samesight.core.arrays import Array
from samesight.runners.base import Runner


@dataclass(frozen=True)
class FunctionGraph:
    function: Callable[[Array], dict[str, Array]]
    own_runner: str = "function"
    precision: str = "fp32"

    def feed(self, image: Array) -> list[Array]:
        return [image]


class FunctionRunner(Runner):
    graphs = (FunctionGraph,)
    has_streams = True
    closed = False

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        return True

    def prepare(self, inputs: Sequence[Array]) -> None:
        pass

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.graph.function(inputs[0])

    def close(self) -> None:
        self.closed = True
