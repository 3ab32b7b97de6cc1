"""From whatever people have, a file, a name or an object, to a `Config`."""

import difflib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectors.config import documents, zoo
from detectors.config.files import read_settings
from detectors.config.limits import shown
from detectors.config.schema import Config
from detectors.config.translation import OTHER_MODELS, Settings, to_config, to_settings
from detectors.config.unknown_keys import check_keys
from samesight import SamesightError
from samesight.plugin import explained, located

_log = logging.getLogger("samesight")
_CHECKPOINT = "is a checkpoint. Give its config first, and this file as the weights."
_NOT_CONFIGS = {
    ".py": "is a LazyConfig, which is a program and is never run. Give a YAML config or a zoo name. "
    + OTHER_MODELS,
    **dict.fromkeys((".pkl", ".pth", ".pt", ".safetensors"), _CHECKPOINT),
}


def load_config(source: Any, overrides: Any = None) -> Config:
    """source: a YAML file, a config name of the model zoo, a `Config`, or a Detectron2 `CfgNode` or dict.

    overrides: Detectron2's keys, as a dict, nested or dotted, or as a list of KEY, VALUE, KEY, VALUE.
    """
    with located("overrides"):
        changes = _changes(overrides)
    if isinstance(source, Config) and not changes:
        return source
    if isinstance(source, str | os.PathLike):
        name, settings = os.fspath(source), _named(os.fspath(source))
    else:
        with located("config"):
            name, settings = "config", _given(source)
    with located(f"{name} with its overrides" if changes else name):
        return to_config(settings | changes)


def _changes(overrides: Any) -> Settings:
    if isinstance(overrides, list | tuple) and len(overrides) % 2 == 0:
        overrides = dict(zip(map(str, overrides[::2]), overrides[1::2], strict=True))
    if overrides is not None and not isinstance(overrides, Mapping):
        raise SamesightError(f"{shown(overrides)} is neither a dict nor a list of KEY, VALUE, KEY, VALUE.")
    changes = documents.flattened(overrides or {})
    check_keys(changes, allow_projects=False)
    return changes


def _given(source: Any) -> Settings:
    if isinstance(source, Config):
        return to_settings(source)
    if not isinstance(source, Mapping):
        raise SamesightError(f"{shown(source)} is not a YAML file, a zoo name, a Config or a CfgNode.")
    if "_BASE_" in source:
        raise SamesightError("only a file can have a `_BASE_`. Give the base as the config, and overrides.")
    return documents.flattened(source)


def _named(text: str) -> Settings:
    with explained(f"cannot read {shown(text)}", "Check the path."):
        path = Path(text).expanduser()
        # People keep a model's outputs in a folder of its name.
        is_file = path.exists() and not path.is_dir()
    if path.suffix.lower() in _NOT_CONFIGS:
        raise SamesightError(f"{text} {_NOT_CONFIGS[path.suffix.lower()]}")
    if is_file:
        return read_settings(path)
    if name := zoo.full_name(text):
        if "/" not in text and name.startswith(("LVIS", "Cityscapes", "PascalVOC")):
            _log.warning("%s is the model zoo's %s, which does not have COCO's classes.", text, name)
        return to_settings(zoo.MODELS[name])
    names = {known.partition("/")[2]: known for known in reversed(zoo.MODELS)}
    close = difflib.get_close_matches(path.name.removesuffix(".yaml"), names, 1)
    example = names[close[0] if close else "mask_rcnn_R_50_FPN_3x"]
    raise SamesightError(
        f"{text or repr(text)} is neither a file nor a supported config of the model zoo, such as {example}. "
        + OTHER_MODELS
    )
