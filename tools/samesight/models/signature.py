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
from samesight.inputs.conventions import MAKERS
from samesight.inputs.labels import MAX_YAML_BYTES
from samesight.inputs.settings import Size
from samesight.models import embedded
from samesight.models.families import Shape, convention_of
from samesight.models.graph_inputs import has_channels_first, image_first
from samesight.models.mmdeploy import pipeline_beside
from samesight.models.types import FileGraph, Source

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
    name: str,
    graph: FileGraph,
    metadata: Mapping[str, Any],
    shapes: Sequence[Shape],
    names: Sequence[str] = (),
) -> Source:
    """shapes, names: those of the outputs, where the file has them."""
    if DETECTOR_CONFIG in metadata:
        source: Source = registry.load("formats", "rcnn-onnx")(graph, metadata[DETECTOR_CONFIG])
        return source
    graph = replace(graph, inputs=image_first(name, graph.inputs))
    image = graph.inputs[0]
    axes, channels_first = image.shape[-3:], has_channels_first(image.shape)
    channels, height, width = axes if channels_first else (axes[2], *axes[:2])
    if channels not in (1, 3, None):
        raise SamesightError(f"{name} takes {image}, and an image has 1 or 3 channels. Check the export.")
    fixed = Size(width, height) if width and height else None
    settings = pipeline_beside(graph.path) if "dets" in names else {}
    settings["layout"] = "nchw" if channels_first else "nhwc"
    if image.dtype.kind in "iu":
        settings |= {"scale": 1, "mean": 128 if image.dtype == np.int8 else 0, "std": 1}
    guesses = convention_of(graph.inputs, shapes, names, fixed)
    with explained(f"{name} has damaged metadata", "Export the model again."):
        own = metadata.get(OWN_SETTINGS)
        settings |= embedded.from_own(own) if own else embedded.from_ultralytics(metadata, shapes or [()])
        # As RapidOCR's exports of PP-OCR have it.
        if "character" in metadata:
            settings["dictionary"], guesses = str(metadata["character"]).splitlines(), MAKERS["ctc"]
    if not fixed and (width or height):
        guesses = {"size": width or height} | dict(guesses if guesses.get("resize") == "height" else {})
    gray = None if channels is None else channels == 1
    return Source(graph, settings, fixed, gray, guesses=guesses, integer_pixels=image.dtype.kind in "iu")
