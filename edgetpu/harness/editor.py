"""A .tflite file's operators and constants, and copies of it with other options."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edgetpu.conversion.coral import packed, unpacked
from edgetpu.harness.simulation import TfliteSimulation, kind_of, name_of, real_values
from samesight.plugin import Array, Graph
from samesight.plugin.layers import Editor, Node, Simulation

_RESIZING = [
    {"align_corners": corners, "half_pixel_centers": centres}
    for corners, centres in ((False, True), (True, False), (False, False))
]
_FIELDS = {"align_corners": "alignCorners", "half_pixel_centers": "halfPixelCenters"}
_NAMES = {field: name for name, field in _FIELDS.items()}
_OF_PRECISION = ("quantizedBiasType", "asymmetricQuantizeInputs", "potScaleInt16")


class TfliteEditor:
    conventions: Mapping[str, Any] = {"RESIZE_BILINEAR": _RESIZING, "RESIZE_NEAREST_NEIGHBOR": _RESIZING}

    def __init__(self, path: str, graph_at: Callable[[str], Graph]) -> None:
        """graph_at: from a file's path to its graph."""
        self._model, self._graph_at = unpacked(Path(path).read_bytes()), graph_at
        graph = self._model.subgraphs[0]
        self.nodes = [
            Node(name_of(graph, each.outputs[0]), kind_of(self._model, each), _options(each))
            for each in graph.operators
        ]

    def constants(self) -> Mapping[str, Array]:
        tensors = self._model.subgraphs[0].tensors
        found = {str(index): real_values(self._model, tensor) for index, tensor in enumerate(tensors)}
        return {name: each[0] for name, each in found.items() if each}

    def write(self, changes: Mapping[int, Mapping[str, Any]], folder: Path) -> Graph:
        model, graph = copy.copy(self._model), copy.copy(self._model.subgraphs[0])
        graph.operators = list(graph.operators)
        for place, attributes in changes.items():
            operator = graph.operators[place] = copy.deepcopy(graph.operators[place])
            for name, value in attributes.items():
                setattr(operator.builtinOptions, _FIELDS.get(name, name), value)
        model.subgraphs = [graph, *model.subgraphs[1:]]
        return self._saved(model, folder)

    def _saved(self, model: Any, folder: Path) -> Graph:
        (folder / "port.tflite").write_bytes(packed(model))
        return self._graph_at(str(folder / "port.tflite"))

    def how_to_set(self, kind: str, attributes: Mapping[str, Any]) -> str:
        if kind not in self.conventions:
            return "Correct the model, and convert it again."
        options = ", ".join(f"{name}={value}" for name, value in attributes.items())
        return f"Resize with tf.compat.v1.image.{kind.lower()}({options}), and convert it again."

    def simulation(self, reference: Editor | None) -> Simulation | None:
        simulation = TfliteSimulation(self._model, self._saved)
        return simulation if simulation.quantisers else None


def _options(operator: Any) -> dict[str, Any]:
    return {
        _NAMES.get(field, field): value
        for field, value in (vars(operator.builtinOptions) if operator.builtinOptions else {}).items()
        if np.isscalar(value) and field not in _OF_PRECISION
    }
