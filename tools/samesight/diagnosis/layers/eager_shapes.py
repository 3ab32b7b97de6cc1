"""An ONNX port against the torch module as it runs.

Layers are otherwise compared with the module's own export, which may have the very fault of the port's: a size that
Python works out in double precision is traced in single.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.trail import Layer
from samesight.diagnosis.layers.onnx_evidence import are_equal
from samesight.diagnosis.layers.onnx_network import OnnxNetwork
from samesight.diagnosis.layers.stages import stages_of
from samesight.onnx_tools.glimpses import Glimpse, glimpse_of, glimpses

# The operators that work out their output's size, each with a part of its name in torch.
_SIZING = {"Resize": "upsample", "Upsample": "upsample", "MaxPool": "max_pool", "AveragePool": "avg_pool"}


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: list[tuple[str, Glimpse, tuple[int, ...]]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        for kind in {kind for kind in _SIZING.values() if kind in func.__name__}:
            output = result[0] if isinstance(result, tuple) else result
            self.calls.append((kind, glimpse_of(args[0].detach().float().numpy()), tuple(output.shape)))
        return result


class _Shapes:
    """A `Pair` of one layer, of whose outputs only the shapes are known."""

    can_join = False

    def __init__(self, layer: Layer, shapes: Sequence[tuple[int, ...]]) -> None:
        self.layers: Sequence[Layer] = [layer]
        self._outputs = [np.broadcast_to(np.float32(0), shape) for shape in shapes]

    def expected(self, index: int) -> Array:
        return self._outputs[0]

    def apart(self, start: int, end: int) -> Mapping[int, Array]:
        return {0: self._outputs[1]}

    def joined(self, start: int, end: int) -> Mapping[int, Array]:
        raise TypeError("only the shapes are known")

    def save(self, start: int, end: int, folder: Path) -> Mapping[str, str]:
        raise TypeError("only the shapes are known")


def other_shape(
    module: Any, image: Array, port: OnnxNetwork, feed: Mapping[str, Array], threads: int
) -> _Shapes | None:
    """The first node that gives another shape than the module does from the same values."""
    nodes = [node for node in port.nodes if node.op_type in _SIZING]
    if not nodes:
        return None
    with torch.no_grad(), _Recorder() as recorder:
        module(torch.tensor(image))
    with suppress(SamesightError):
        names = [
            name for node in nodes for name in (node.input[0], node.output[0]) if name not in port.weights
        ]
        [seen] = glimpses(port.model, names, [feed], threads)
        for node in (node for node in nodes if node.input[0] in seen):
            given, shape = seen[node.input[0]], seen[node.output[0]].shape
            wanted = [
                own
                for kind, read, own in recorder.calls
                if kind == _SIZING[node.op_type] and read.shape == given.shape and are_equal(read, given)
            ]
            if wanted and shape not in wanted:
                [stage] = stages_of([node.name.rpartition("/")[0]])
                nearest = min(wanted, key=lambda own: abs(math.prod(own) - math.prod(shape)))
                return _Shapes(Layer(node.name or node.output[0], node.op_type, stage), [nearest, shape])
    return None
