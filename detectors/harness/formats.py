"""From a config, a package or an export to what the harness needs to know."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectors.config.schema import Config
from detectors.config.sources import load_config
from detectors.config.stored import from_stored
from samesight import SamesightError
from samesight.plugin import Graph, OnnxGraph, Source, StrPath, explained, located, refuse_weights, require
from samesight.plugin.system import limits
from samesight.plugin.vision import MAX_SIDE

# The table of formats imports this module, and its advice would not name the extra. So torch comes in later.
_EXTRA = "detectors"


def load_detector(config: Any, weights: StrPath | None, overrides: Sequence[str] = ()) -> Source:
    if isinstance(config, str | os.PathLike):
        config = load_config(config, overrides)
        limits.check_size(
            weights or config.weights, limits.MAX_DETECTOR_CHECKPOINT_BYTES, "Save the model's weights alone."
        )
    require("safetensors.torch", _EXTRA)
    from detectors.harness.graphs import Detector
    from detectors.loading import load_model
    from detectors.model.base import DetectionModel
    from detectors.model.building import with_weights

    if isinstance(config, DetectionModel) and not weights:
        own = {name: tensor.cpu().float() for name, tensor in config.state_dict().items()}
        model = with_weights(config.config, own)
    else:
        model = load_model(config.config if isinstance(config, DetectionModel) else config, weights)
    return _source(Detector(model), model.config)


def load_package(name: str, weights: StrPath | None) -> Source:
    refuse_weights(name, weights)
    require("safetensors.torch", _EXTRA)
    from detectors.compiler.package import read_package
    from detectors.harness.graphs import Detector
    from detectors.model.building import with_weights

    package = read_package(Path(name))
    return _source(Detector(with_weights(package.config, package.weights), package), package.config)


def load_export(graph: OnnxGraph, stored: str) -> Source:
    require("safetensors.torch", _EXTRA)
    from detectors.harness.graphs import EXPORT_INPUTS, Export

    with located(str(graph.path)), explained("its config is damaged", "Export the model again."):
        config = from_stored(json.loads(stored))
        if [value[:2] for value in graph.inputs] != [value[:2] for value in EXPORT_INPUTS]:
            raise SamesightError("it must take uint8 `images` and int64 `sizes`. Export the model again.")
    return _source(Export(graph.path, EXPORT_INPUTS, graph.precision), config)


def _source(graph: Graph, config: Config) -> Source:
    """The model normalises its own pixels."""
    settings: dict[str, Any] = {
        "resize": "short-side" if config.min_size else "none",
        "size": config.min_size or None,
        "max_size": min(config.max_size, MAX_SIDE),
        "rounding": "nearest",
        "channels": config.pixel_format,
        "layout": "nhwc",
        "scale": 1,
        "mean": 0,
        "std": 1,
        "decoder": "rcnn",
        "labels": config.class_names or None,
    }
    return Source(graph, settings, gray=False, integer_pixels=True)
