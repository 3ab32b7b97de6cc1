"""A program's network and its output code, borrowed by calling it on a blank image with our tensors spliced in."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.results import Result
from samesight.decoders.base import Outputs
from samesight.diagnosis.watching.runs import Run, watched, with_input, with_outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Size
from samesight.inputs.user_function import UserFunction
from samesight.models.types import Graph
from samesight.runners.base import Runner
from samesight.sides.programs.base import RUNNER, Program

_MOST_SIZES = 8


class Lender:
    """For a program that runs one network on each image."""

    def __init__(self, program: Program) -> None:
        self._program, self._folder = program, tempfile.TemporaryDirectory()
        self._carrier = lru_cache(_MOST_SIZES)(self._new_carrier)

    def close(self) -> None:
        self._folder.cleanup()

    def networks(self, size: Size) -> list[Graph]:
        """With all its outputs, and with the first alone, since a module may also give its features."""
        counts = dict.fromkeys((len(self._carrier(size)[1].outputs), 1))
        return [_Network(self, count) for count in counts]

    def decoder(self) -> UserFunction:
        def decode(outputs: Outputs, placement: Placement) -> Result:
            result = with_outputs(self._program, *self._carrier(placement.image), outputs)
            if result is None:
                raise SamesightError(f"{self._program.name} does not take those outputs.")
            return result

        return UserFunction.of(decode, f"{self._program.name}:output")

    def outputs(self, planes: Array) -> Outputs:
        # Of an image that has the tensor's own size, a program that resizes at all makes a tensor of that size.
        if not (fed := with_input(self._program, *self._carrier(Size(*planes.shape[:0:-1])), planes)):
            raise SamesightError(f"{self._program.name} does not take that tensor.")
        return fed[1].outputs

    def _new_carrier(self, size: Size) -> tuple[Path, Run]:
        path = Path(self._folder.name, f"{size}.jpg")
        Image.linear_gradient("L").resize(size).convert("RGB").save(path)
        if len(runs := watched(self._program, path).runs) != 1:
            raise SamesightError(f"{self._program.name} does not run one network on each image.")
        return path, runs[0]


class _Inside(Runner):
    graphs = (Graph,)
    graph: "_Network"

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return dict(list(self.graph.lender.outputs(inputs[0][0]).items())[: self.graph.count])


@dataclass(frozen=True, eq=False)
class _Network(Graph):
    lender: Lender
    count: int
    """Of its outputs that are read."""
    own_runner = RUNNER

    @property
    def runners(self) -> Mapping[str, Any]:
        return {RUNNER: _Inside}
