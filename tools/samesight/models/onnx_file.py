"""Models in `.onnx` files, with what their shapes and metadata say about them."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.decoders import yolo
from samesight.inputs.config import YOLO
from samesight.inputs.settings import Size
from samesight.models import embedded
from samesight.models.types import Input, OnnxGraph, Source

DETECTOR_CONFIG = "samesight.detectors.config"
"""In the metadata of a file from `detectors.export_onnx`: its config as JSON."""
OWN_SETTINGS = "samesight.settings"
"""In the metadata of a file from `samesight convert`."""
_MAX_METADATA = 4_000_000
_QUANTISING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")


def load(name: str, weights: StrPath | None) -> Source:
    if weights:
        raise SamesightError(f"{name} holds its own weights. Leave out --weights.")
    onnx = require("onnx", "onnxruntime")
    path = Path(name)
    with explained(f"cannot read {name} as ONNX", "Check the path, or export the model again."):
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise ValueError("it holds no graph")
    _check_external_data(path, model)
    return describe(name, path, model)


def describe(name: str, path: Path, model: Any) -> Source:
    """model: what the file at `path` holds."""
    import onnx

    constants = {tensor.name for tensor in model.graph.initializer}
    with explained(f"cannot read {name} as ONNX", "Export the model again."):
        inputs = [
            Input(
                value.name,
                onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
                _shape(value),
            )
            for value in model.graph.input
            if value.name not in constants
        ]
    _check_outputs(name, model)
    metadata = {entry.key: entry.value for entry in model.metadata_props if len(entry.value) < _MAX_METADATA}
    graph = OnnxGraph(path, tuple(inputs), stored_precision(model))
    return source_of(name, graph, metadata, [_shape(value) for value in model.graph.output])


def source_of(
    name: str, graph: OnnxGraph, metadata: Mapping[str, Any], shapes: list[tuple[int | None, ...]]
) -> Source:
    """What a graph's inputs, metadata and output shapes say about it."""
    inputs = sorted(graph.inputs, key=lambda value: value.name == "pixel_mask")
    graph = replace(graph, inputs=tuple(inputs))
    if DETECTOR_CONFIG in metadata:
        source: Source = registry.load("formats", "rcnn-onnx")(graph, metadata[DETECTOR_CONFIG])
        return source
    _check_inputs(name, inputs)
    image = inputs[0]
    axes = image.shape[-3:]
    channels_first = axes[0] in (1, 3) or axes[2] not in (1, 3)
    channels, height, width = axes if channels_first else (axes[2], *axes[:2])
    if channels not in (1, 3, None):
        raise SamesightError(
            f"{name} takes {_describe(image)}, and an image has 1 or 3 channels. Check the export."
        )
    fixed = Size(width, height) if width and height else None
    settings: dict[str, Any] = {"layout": "nchw" if channels_first else "nhwc"}
    if image.dtype.kind in "iu":
        settings |= {"scale": 1, "mean": 128 if image.dtype == np.int8 else 0, "std": 1}
    with explained(f"{name} has damaged metadata", "Export the model again."):
        own = metadata.get(OWN_SETTINGS)
        settings |= embedded.from_own(own) if own else embedded.from_ultralytics(metadata, shapes)
    guesses: dict[str, Any] = YOLO if fixed and yolo.grid_family(shapes, fixed) else {}
    if not fixed and (width or height):
        guesses = {"size": width or height}
    gray = None if channels is None else channels == 1
    return Source(graph, settings, fixed, gray, guesses=guesses, integer_pixels=image.dtype.kind in "iu")


def _shape(value: Any) -> tuple[int | None, ...]:
    return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in value.type.tensor_type.shape.dim)


def _describe(value: Input) -> str:
    return f"{value.name} [{', '.join(str(length or '?') for length in value.shape)}]"


def _check_inputs(name: str, inputs: list[Input]) -> None:
    extras_are_masks = all(value.name == "pixel_mask" and len(value.shape) == 3 for value in inputs[1:])
    if not inputs or len(inputs[0].shape) not in (3, 4) or not extras_are_masks:
        raise SamesightError(
            f"{name} takes {', '.join(map(_describe, inputs)) or 'no input'}. "
            "Export it with one image input, such as [1, 3, height, width]."
        )


def _check_outputs(name: str, model: Any) -> None:
    for value in model.graph.output:
        if value.type.WhichOneof("value") not in ("tensor_type", None):
            raise SamesightError(f"{name} gives {value.name}, which is not a tensor. Export it without that.")


def _check_external_data(path: Path, model: Any) -> None:
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    for location in sorted({entry.value for entry in entries if entry.key == "location"}):
        if not os.path.exists(path.parent / location):  # noqa: PTH110 (pathlib raises for a name that is too long)
            raise SamesightError(
                f"{path} keeps its weights in {location}, which is not beside it. Copy both."
            )


def stored_precision(model: Any) -> str:
    import onnx

    if any(node.op_type in _QUANTISING for node in model.graph.node):
        return "int8"
    types = {tensor.data_type for tensor in model.graph.initializer}
    types |= {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    types |= {
        entry.i
        for node in model.graph.node
        if node.op_type == "Cast"
        for entry in node.attribute
        if entry.name == "to"
    }
    if onnx.TensorProto.BFLOAT16 in types:
        return "bf16"
    return "fp16" if onnx.TensorProto.FLOAT16 in types else "fp32"
