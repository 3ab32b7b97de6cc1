"""A float .tflite model and its quantised port, layer by layer."""

import copy
import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.harness.simulation import CONVERSIONS, kind_of, limits_of, name_of
from samesight.plugin import Array
from samesight.plugin.layers import Key, Layer, Match, NetworkPair, Sides, Step, Subgraph, stages_of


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

    def layers(self) -> list[tuple[tuple[str, tuple[int, ...]], int]]:
        """Each operator that computes on the image, as its kind and shape, with its output."""
        on_pixels, layers = set(map(int, self.graph.inputs)), []
        for operator, step in zip(self.graph.operators, self.steps, strict=True):
            code = self._model.operatorCodes[operator.opcodeIndex]
            kind = kind_of(self._model, operator)
            if kind != "SHAPE" and on_pixels.intersection(step.inputs):
                on_pixels.update(map(int, operator.outputs))
                shape = self.graph.tensors[operator.outputs[0]].shape
                if kind not in CONVERSIONS and not code.customCode and shape is not None and len(shape):
                    layers.append(((kind, tuple(shape.tolist())), int(operator.outputs[0])))
        return layers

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


def tflite_pair(paths: tuple[str, str], sides: Sides) -> NetworkPair:
    """Quantisers rename tensors and add conversions, but keep the order of the other operators."""
    first, second = (TfliteNetwork(path, sides.scratch) for path in paths)
    mine, theirs = first.layers(), second.layers()
    aligned = difflib.SequenceMatcher(
        None, [kind for kind, _ in mine], [kind for kind, _ in theirs], autojunk=False
    )
    pairs = [
        (mine[a + at], theirs[b + at][1])
        for a, b, count in aligned.get_matching_blocks()
        for at in range(count)
    ]
    names = [first.name_of(own) for (_, own), _ in pairs]
    matches = [
        Match(own, other, Layer(name, kind, stage, limits_of(second.graph.tensors[other])))
        for (((kind, _), own), other), name, stage in zip(pairs, names, stages_of(names), strict=True)
    ]
    inputs: list[dict[Key, Array]] = [
        {int(network.graph.inputs[0]): arrays[0]}
        for network, arrays in zip((first, second), sides.inputs, strict=True)
    ]
    return NetworkPair((first, second), (inputs[0], inputs[1]), matches, sides.scratch)


def replay(path: Path, recipe: Mapping[str, Any], inputs: list[Array]) -> list[Array]:
    return run_subgraph(path, inputs)
