"""From a .tflite file to what the harness needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgetpu.models.metadata import image_layout, stated_settings
from edgetpu.models.structure import EDGETPU_OPERATOR, Structure, counted, read_structure
from samesight import SamesightError
from samesight.plugin import Array, Graph, Input, Source, StrPath, refuse_weights
from samesight.plugin.vision import convention_of, filled, whole_pixels


@dataclass(frozen=True)
class TfliteGraph(Graph):
    path: str
    structure: Structure
    precision: str

    @property
    def own_runner(self) -> str:
        return "edgetpu" if self.structure.for_edgetpu else "litert"

    @property
    def batch(self) -> int:
        shape = self.structure.inputs[0].shape
        return shape[0] if len(shape) == 4 else 1

    def layer_pair(self, sides: Any) -> Any:
        from edgetpu.harness.layers import tflite_pair

        port = sides.port.graph
        visible = isinstance(port, TfliteGraph) and not (
            self.structure.for_edgetpu or port.structure.for_edgetpu
        )
        return tflite_pair((self.path, port.path), sides) if visible else None

    def editor(self) -> Any:
        from edgetpu.harness.editor import TfliteEditor

        def graph_at(path: str) -> TfliteGraph:
            structure = read_structure(path)
            return TfliteGraph(path, structure, structure.precision)

        return None if self.structure.for_edgetpu else TfliteEditor(self.path, graph_at)

    def with_input(self, image: Array) -> bytes | None:
        from edgetpu.harness.pinning import with_input

        return None if self.structure.for_edgetpu else with_input(self.path, self.structure, image)

    def with_outputs(self, outputs: Mapping[str, Array]) -> bytes | None:
        from edgetpu.harness.pinning import with_outputs

        return with_outputs(self.path, self.structure, outputs) if self.batch == 1 else None

    def feed(self, images: Array) -> list[Array]:
        """Real values, which the engine quantises, or else whole pixels."""
        own = self.structure.inputs[0]
        return [
            filled(
                whole_pixels(images, own.dtype) if own.dtype.kind != "f" and not own.scale else images,
                self.batch,
            )
        ]


def load(name: str, weights: StrPath | None) -> Source:
    refuse_weights(name, weights)
    structure = read_structure(name)
    found = image_layout(structure.inputs[0].shape) if len(structure.inputs) == 1 else None
    if found is None or not structure.inputs[0].size:
        described = ", ".join(f"{tensor.name} {list(tensor.shape)}" for tensor in structure.inputs)
        raise SamesightError(
            f"{name} takes {described or 'no input'}. Convert it with one image input, such as [1, height, width, 3]."
        )
    (layout, size, channels), image = found, structure.inputs[0]
    shapes = [tensor.shape for tensor in structure.outputs]
    settings, notes = stated_settings(name, shapes)
    settings["layout"] = layout
    notes += structure.notes
    if "TFLite_Detection_PostProcess" in structure.operators:
        settings["decoder"] = "ssd"
    input_range, plain_pixels = None, image.dtype.kind != "f" and not image.scale
    if plain_pixels:
        settings |= {"scale": 1, "mean": 128 if image.dtype == np.int8 else 0, "std": 1}
    elif image.dtype.itemsize == 1:
        lowest = (np.iinfo(image.dtype).min - image.zero_point) * image.scale
        input_range = (lowest, lowest + 255 * image.scale)
    if structure.for_edgetpu:
        left = counted([operator for operator in structure.operators if operator != EDGETPU_OPERATOR])
        notes.append(f"These operators stay on the CPU: {left}." if left else "No operator stays on the CPU.")
    outputs = [tensor.name for tensor in structure.outputs]
    guesses = convention_of([Input(image.name, image.dtype, image.shape)], shapes, outputs, size)
    graph = TfliteGraph(name, structure, structure.precision)
    return Source(graph, settings, size, channels == 1, tuple(notes), guesses, plain_pixels, input_range)
