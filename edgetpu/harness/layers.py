"""A float .tflite model and its quantised port, layer by layer."""

import copy
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.harness.simulation import CONVERSIONS, kind_of, limits_of, name_of, real_values
from samesight import SamesightError
from samesight.plugin import Array
from samesight.plugin.layers import (
    OTHER_INPUTS,
    Key,
    Layer,
    Match,
    NetworkPair,
    Sides,
    Step,
    Subgraph,
    stages_of,
)

_IMAGE = (-1, 0)
# Weights this near, as a part of their size, are the same but for rounding. A few numbers can be so by chance.
_SAME_WEIGHTS, _FEWEST_WEIGHTS = 0.2, 16


class _Operator(NamedTuple):
    kind: str
    shape: tuple[int, ...]
    reads: list[tuple[int, int]]
    """Each as its maker's first output, and its place among that maker's. Conversions are looked through."""
    weights: Array
    output: int


class TfliteNetwork:
    def __init__(self, path: str, scratch: Path) -> None:
        self._model, self._scratch = unpacked(Path(path).read_bytes()), scratch
        self.graph = self._model.subgraphs[0]
        self.steps = [
            Step(
                [int(index) for index in operator.inputs if index >= 0],
                [int(index) for index in operator.outputs],
            )
            for operator in self.graph.operators
        ]

    def layers(self) -> list[_Operator]:
        """Each operator that computes on the image."""
        sources: dict[Key, tuple[int, int]] = dict.fromkeys(map(int, self.graph.inputs), _IMAGE)
        layers = []
        for operator, step in zip(self.graph.operators, self.steps, strict=True):
            kind, read = kind_of(self._model, operator), [sources[x] for x in step.inputs if x in sources]
            if kind == "SHAPE" or not read:
                continue
            output, shape = int(operator.outputs[0]), self.graph.tensors[operator.outputs[0]].shape
            for place, index in enumerate(step.outputs):
                sources[index] = read[0] if kind in CONVERSIONS else (output, place)
            is_custom = self._model.operatorCodes[operator.opcodeIndex].customCode
            if kind not in CONVERSIONS and not is_custom and shape is not None and len(shape):
                constants = [self._constant(x) for x in step.inputs if x not in sources]
                largest = max(constants, key=len, default=np.zeros(0))
                layers.append(_Operator(kind, tuple(shape.tolist()), read, largest, output))
        return layers

    def _constant(self, index: Any) -> Array:
        """Weights in fp16 are widened by an operator."""
        source = next((step.inputs[0] for step in self.steps if index in step.outputs and step.inputs), index)
        tensor = self.graph.tensors[source]
        if found := real_values(self._model, tensor):
            return found[0].ravel()
        data = self._model.buffers[tensor.buffer].data
        return np.frombuffer(b"" if data is None else bytes(data), np.uint8).astype(np.float32)

    def name_of(self, index: int) -> str:
        return name_of(self.graph, index)

    def run(self, subgraph: Subgraph) -> list[Array]:
        inputs = self.save(subgraph, self._scratch)[1]
        return run_subgraph(self._scratch / "piece.tflite", inputs)

    def save(self, subgraph: Subgraph, folder: Path) -> tuple[dict[str, str], list[Array]]:
        model, graph = copy.copy(self._model), copy.copy(self.graph)
        given: dict[Key, int] = {key: len(graph.tensors) + place for place, key in enumerate(subgraph.given)}
        graph.tensors = [
            copy.copy(tensor) for tensor in (*graph.tensors, *(graph.tensors[key] for key in subgraph.given))
        ]
        graph.operators = [copy.copy(graph.operators[step]) for step in subgraph.steps]
        for operator in graph.operators:
            operator.inputs = [given.get(index, index) for index in map(int, operator.inputs)]
        graph.inputs, graph.outputs = list(given.values()), list(subgraph.outputs)
        read = {index for operator in graph.operators for index in operator.inputs}
        for index, tensor in enumerate(graph.tensors):
            tensor.name = f"input_{index}" if index in given.values() else tensor.name
            tensor.buffer = tensor.buffer if index in read else 0
        used = {tensor.buffer for tensor in graph.tensors}
        model.buffers = [
            buffer if index in used else schema.BufferT() for index, buffer in enumerate(model.buffers)
        ]
        model.subgraphs, model.signatureDefs, model.metadata = [graph, *model.subgraphs[1:]], None, None
        (folder / "piece.tflite").write_bytes(packed(model))
        return {"piece": "piece.tflite", "on": "litert", "device": "cpu"}, list(subgraph.given.values())


def run_subgraph(path: Path, inputs: list[Array]) -> list[Array]:
    with BasicEngine(path) as engine:
        outputs = engine.run(
            {tensor.name: values for tensor, values in zip(engine.inputs, inputs, strict=True)}
        )
    return [
        x if tensor.scale else x.astype(tensor.dtype)
        for tensor, x in zip(engine.outputs, outputs, strict=True)
    ]


def _apart(own: _Operator, other: _Operator) -> float:
    if own.weights.shape != other.weights.shape:
        return np.inf
    return float(np.linalg.norm(own.weights - other.weights) / (np.linalg.norm(own.weights) or 1))


def _paired(
    mine: list[_Operator], theirs: list[_Operator], ends: tuple[set[int], set[int]]
) -> Iterator[tuple[_Operator, _Operator, bool]]:
    """Operators of one kind and shape that read the same tensors, with the nearest weights.

    Where the graphs part, the same weights or an output join them again. Those pairs come with False.
    """
    partners, free = {_IMAGE[0]: _IMAGE[0]}, {each.output: each for each in theirs}
    for own in mine:
        alike = [each for each in free.values() if each[:2] == own[:2]]
        reads = [(partners.get(maker), place) for maker, place in own.reads]
        direct = [each for each in alike if each.reads == reads]
        found = direct or [
            each
            for each in alike
            if (len(own.weights) >= _FEWEST_WEIGHTS and _apart(own, each) < _SAME_WEIGHTS)
            or (own.output in ends[0] and each.output in ends[1])
        ]
        if found:
            other = min(found, key=partial(_apart, own))
            partners[own.output] = free.pop(other.output).output
            yield own, other, bool(direct)


def _ends(layers: list[_Operator]) -> set[int]:
    return {each.output for each in layers} - {maker for each in layers for maker, _ in each.reads}


def tflite_pair(paths: tuple[str, str], sides: Sides) -> NetworkPair:
    first, second = (TfliteNetwork(path, sides.scratch) for path in paths)
    mine, theirs = first.layers(), second.layers()
    pairs = list(_paired(mine, theirs, (_ends(mine), _ends(theirs))))
    if not pairs:
        raise SamesightError("no tensor of the two graphs corresponds.")
    names, matches = [first.name_of(own.output) for own, _, _ in pairs], []
    fed_alike = np.array_equal(sides.inputs[0][0], sides.inputs[1][0])
    for (own, other, direct), name, stage in zip(pairs, names, stages_of(names), strict=True):
        unpaired = (
            "" if direct else f"The difference starts before {name}, where the two graphs cannot be paired."
        )
        unpaired = OTHER_INPUTS if _IMAGE in own.reads and not fed_alike else unpaired
        limits = limits_of(second.graph.tensors[other.output])
        matches.append(Match(own.output, other.output, Layer(name, own.kind, stage, limits, unpaired)))
    inputs: list[dict[Key, Array]] = [
        {int(network.graph.inputs[0]): arrays[0]}
        for network, arrays in zip((first, second), sides.inputs, strict=True)
    ]
    return NetworkPair((first, second), (inputs[0], inputs[1]), matches, sides.scratch)


def replay(path: Path, recipe: Mapping[str, Any], inputs: list[Array]) -> list[Array]:
    return run_subgraph(path, inputs)
