"""From a .tflite file to what the harness needs to know."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgetpu.models.metadata import image_layout, stated_settings
from edgetpu.models.structure import EDGETPU_OPERATOR, Structure, counted, read_structure
from samesight import SamesightError
from samesight.plugin import Array, Graph, Settings, Size, Source, StrPath, refuse_weights
from samesight.plugin.vision import YOLO, filled, whole_pixels, yolo

# In pixels, some anchor or detection of a YOLO lies beyond this. As a fraction of the input, none does.
_LARGEST_FRACTION = 4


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
    guesses: dict[str, Any] = YOLO if yolo.grid_family(shapes, size) else {}
    graph = TfliteGraph(name, structure, structure.precision)
    return Source(
        graph, settings, size, channels == 1, tuple(notes), guesses, plain_pixels, input_range, _as_yolo_gives
    )


def _as_yolo_gives(
    outputs: Mapping[str, Array], decoder: str, size: Size, settings: Settings
) -> dict[str, Array]:
    """Exports for TFLite give boxes as fractions, so that int8 can hold them beside the scores."""
    adapted = dict(outputs)
    for name, values in outputs.items() if decoder.startswith(("yolov", "yolo-")) else ():
        if values.ndim == 4 and settings.layout == "nhwc":
            adapted[name] = np.moveaxis(values, 3, 1)
        elif values.ndim == 3:
            units = yolo.box_units(decoder, values.shape, size)
            if (
                np.abs(values, where=(units > 1) & np.isfinite(values), out=np.zeros_like(values)).max()
                < _LARGEST_FRACTION
            ):
                adapted[name] = values * units
    return adapted
