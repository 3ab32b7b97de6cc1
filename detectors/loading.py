"""From a config and a checkpoint to a model. See docs/detectors-models.md."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from detectors.config import zoo
from detectors.config.limits import shown
from detectors.config.sources import load_config
from detectors.model.base import DetectionModel
from detectors.model.building import skeleton
from detectors.weights.checkpoints import read_checkpoint, tensors_in
from detectors.weights.downloads import is_url, read_url
from detectors.weights.fitting import BACKBONE_ONLY, fitted
from samesight import SamesightError
from samesight.plugin import StrPath, explained, located

__all__ = ["load_config", "load_model"]


def load_model(config: Any, weights: StrPath | Mapping[str, Any] | None = None) -> DetectionModel:
    """The model in float32 on the CPU, ready for inference.

    config: as for `load_config`.
    weights: a .pkl, .pth or .safetensors file, a URL, a zoo name or a state dict; by default the config's.
    """
    model = skeleton(load_config(config))
    source = model.config.weights if weights is None else weights
    if not isinstance(source, str | os.PathLike | Mapping):
        raise SamesightError(f"weights is {shown(source)}. Give a file, a URL, a zoo name or a state dict.")
    if source == "":
        raise SamesightError(
            "no checkpoint was given, and the config names none. Give one as the weights: a .pkl, .pth or "
            ".safetensors file, a URL or a zoo name."
        )
    with located("weights" if isinstance(source, Mapping) else os.fspath(source)):
        found = tensors_in(source) if isinstance(source, Mapping) else _read(os.fspath(source))
        model.load_state_dict(fitted(found, model.state_dict()), assign=True)
    return model


def _read(source: str) -> dict[str, Tensor]:
    if "://" in source and "/ImageNetPretrained/" in source:
        raise SamesightError(BACKBONE_ONLY)
    if name := zoo.full_name(source):
        source = zoo.MODELS[name].weights
        if not source:
            raise SamesightError("the model zoo has no checkpoint for this config. Give one of your own.")
    if is_url(source):
        return read_url(source)
    with explained("cannot read it", "Check the path."):
        path = Path(source).expanduser()
    return read_checkpoint(path)
