"""What a file's inputs, outputs and metadata say about how to feed and read it, in any format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from samesight.base import registry
from samesight.base.errors import SamesightError, explained
from samesight.base.files import StrPath, read_text
from samesight.base.limits import opens_too_deep
from samesight.decoders import yolo
from samesight.inputs.config import YOLO
from samesight.inputs.labels import MAX_YAML_BYTES
from samesight.inputs.settings import Size
from samesight.models import embedded
from samesight.models.types import FileGraph, Input, Source

DETECTOR_CONFIG = "samesight.detectors.config"
"""In the metadata of a file from `detectors.export_onnx`: its config as JSON."""
OWN_SETTINGS = "samesight.settings"
"""In the metadata of a file from `samesight convert`."""
# Each of YAML's aliases can double what it stands for.
_MOST_ALIASES = 24


def refuse_weights(name: str, weights: StrPath | None) -> None:
    if weights:
        raise SamesightError(f"{name} holds its own weights. Leave out --weights.")


def model_file(name: str, weights: StrPath | None) -> Path:
    refuse_weights(name, weights)
    if not os.path.isfile(name):  # noqa: PTH113 (pathlib raises for a name that is too long)
        raise SamesightError(f"there is no file {name}. Check the path.")
    return Path(name)


def weights_beside(name: str, weights: StrPath | None) -> Path:
    """For a format that keeps them in a .bin of the graph's name."""
    path = Path(weights or model_file(name, None).with_suffix(".bin"))
    if not os.path.isfile(path):  # noqa: PTH113
        raise SamesightError(
            f"{name} keeps its weights in {path}, which is not there. Copy both, or give --weights."
        )
    return path


def metadata_beside(path: Path) -> dict[str, Any]:
    """What Ultralytics writes into an export's folder."""
    file = path.with_name("metadata.yaml")
    if not file.is_file():
        return {}
    text = read_text(file, MAX_YAML_BYTES)
    with explained(f"cannot read {file}", "Export the model again."):
        if opens_too_deep(text) or text.count("*") > _MOST_ALIASES:
            raise ValueError("it is nested too deeply")
        if not isinstance(metadata := yaml.safe_load(text), dict):
            raise ValueError("it holds no keys")
        return metadata


def source_of(
    name: str, graph: FileGraph, metadata: Mapping[str, Any], shapes: Sequence[tuple[int | None, ...]]
) -> Source:
    """shapes: those of the outputs, where the file has them."""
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
        settings |= embedded.from_own(own) if own else embedded.from_ultralytics(metadata, shapes or [()])
    guesses: dict[str, Any] = YOLO if fixed and yolo.grid_family(shapes, fixed) else {}
    if not fixed and (width or height):
        guesses = {"size": width or height}
    gray = None if channels is None else channels == 1
    return Source(graph, settings, fixed, gray, guesses=guesses, integer_pixels=image.dtype.kind in "iu")


def _describe(value: Input) -> str:
    return f"{value.name} [{', '.join(str(length or '?') for length in value.shape)}]"


def _check_inputs(name: str, inputs: list[Input]) -> None:
    extras_are_masks = all(value.name == "pixel_mask" and len(value.shape) == 3 for value in inputs[1:])
    if not inputs or len(inputs[0].shape) not in (3, 4) or not extras_are_masks:
        raise SamesightError(
            f"{name} takes {', '.join(map(_describe, inputs)) or 'no input'}. "
            "Export it with one image input, such as [1, 3, height, width]."
        )
