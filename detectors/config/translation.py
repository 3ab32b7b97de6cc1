"""Between a `Config` and settings: Detectron2's values under their dotted keys."""

import ast
import os
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from detectors.config import datasets
from detectors.config.keys import CLASS_NAMES, HONOURED, KEY_OF_FIELD, REQUIRED
from detectors.config.limits import LEVELS, BadField, shown
from detectors.config.schema import Config, Pooler
from detectors.config.unknown_keys import check_keys
from samesight import SamesightError
from samesight.plugin.system import without_warnings

Settings = dict[str, Any]

# At inference they are all the same sum.
_BATCH_NORMS = ("FrozenBN", "BN", "SyncBN", "nnSyncBN", "naiveSyncBN", "naiveSyncBN_N")
# A key's words for a field that is a flag. The first word for each value is the one that is written.
_WORDS = {
    "NORM": {"": False} | dict.fromkeys(_BATCH_NORMS, True),
    "POOLER_TYPE": {"ROIAlignV2": True, "ROIAlign": False},
}
_MOST_REFUSALS = 3


def to_config(settings: Mapping[str, Any]) -> Config:
    defaults = {key: entry.default for table in (HONOURED, REQUIRED) for key, entry in table.items()}
    values = {key: _decoded(settings.get(key, default)) for key, default in defaults.items()}
    # A path can look like a number.
    values["MODEL.WEIGHTS"] = settings.get("MODEL.WEIGHTS") or ""
    refusals = [key for key in REQUIRED if not _is_met(key, values) and not _is_unused(key, values)]
    # Another architecture explains its own unknown keys, and a mistyped key explains a default that is refused.
    if not set(refusals) & set(settings):
        check_keys(settings, allow_projects=True)
    if refusals:
        raise SamesightError(_refusal(refusals, values, settings))
    try:
        config = _built({entry.field: _field_value(key, values) for key, entry in HONOURED.items()})
    except BadField as error:
        raise BadField(KEY_OF_FIELD[error.field], error.value, error.wanted) from None
    names = config.class_names or datasets.class_names(_splits(settings), config.num_classes)
    return replace(config, class_names=names)


def to_settings(config: Config) -> Settings:
    """With the types that Detectron2 insists on."""
    settings = {key: _plain(required.value) for key, required in REQUIRED.items()}
    # They are off by default, and Detectron2 0.6 would refuse them.
    del settings["MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE"], settings["MODEL.ROI_BOX_HEAD.USE_FED_LOSS"]
    for key, (field, _) in HONOURED.items():
        value = attrgetter(field)(config)
        if words := _WORDS.get(key.rpartition(".")[2]):
            value = next(word for word, flag in words.items() if flag == value)
        settings[key] = _plain(value)
    if config.rpn_min_size.is_integer():
        settings[KEY_OF_FIELD["rpn_min_size"]] = int(config.rpn_min_size)
    splits = [split for split, dataset in datasets.DATASETS.items() if dataset.classes == config.class_names]
    if splits or not config.class_names:
        del settings[CLASS_NAMES]
    return settings | {"DATASETS.TRAIN": splits}


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def _decoded(value: Any) -> Any:
    """Text that is a Python literal stands for its value. That is how YAML holds tuples and 1e-3."""
    if not isinstance(value, str):
        return value
    try:
        with without_warnings():
            return ast.literal_eval(value.title() if value.lower() in ("true", "false") else value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return value


def _is_unused(key: str, values: Settings) -> bool:
    if key == "MODEL.ROI_BOX_HEAD.NORM":
        return bool(values["MODEL.ROI_BOX_HEAD.NUM_CONV"] == 0)
    return key.startswith("MODEL.ROI_MASK_HEAD.") and values["MODEL.MASK_ON"] is False


def _is_met(key: str, values: Settings) -> bool:
    value = list(values[key]) if isinstance(values[key], tuple) else values[key]
    equivalents = {
        "MODEL.RESNETS.NORM": _BATCH_NORMS,
        "MODEL.RPN.CONV_DIMS": ([values["MODEL.FPN.OUT_CHANNELS"]],),
    }
    return value in (REQUIRED[key].value, *equivalents.get(key, ()))


def _refusal(keys: list[str], values: Settings, settings: Mapping[str, Any]) -> str:
    reasons = [
        f"{key} is {shown(values[key])}{'' if key in settings else ' by default'}, "
        f"which means {REQUIRED[key].feature}; only {REQUIRED[key].value!r} is supported."
        for key in keys[:_MOST_REFUSALS]
    ]
    if len(keys) > _MOST_REFUSALS:
        reasons.append(f"Also unsupported: {', '.join(keys[_MOST_REFUSALS:])}.")
    if set(keys) & set(settings):
        return " ".join([*reasons, "Use Faster or Mask R-CNN on ResNet-50 or ResNet-101 with FPN."])
    return " ".join([*reasons, "For a model with FPN, add `_BASE_: Base-RCNN-FPN.yaml`."])


def _field_value(key: str, values: Settings) -> Any:
    value, (field, default) = values[key], HONOURED[key]
    if words := _WORDS.get(key.rpartition(".")[2]):
        word = "" if value is None else value
        if isinstance(word, str) and word in words:
            return words[word]
        if _is_unused(key, values):
            return words[default]
        raise BadField(field, value, f"one of those supported: {', '.join(map(repr, words))}")
    if field in ("anchor_sizes", "anchor_ratios") and isinstance(value, list | tuple) and value:
        # One list, nested or not, serves every level.
        levels = value if isinstance(value[0], list | tuple) else [value]
        return levels * LEVELS if len(levels) == 1 else levels
    if field.endswith("sampling_ratio") and value == -1:
        return 0
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _built(fields: dict[str, Any]) -> Config:
    for pooler in ("box_pooler", "mask_pooler"):
        parts = {part: fields.pop(f"{pooler}.{part}") for part in ("resolution", "sampling_ratio", "aligned")}
        try:
            fields[pooler] = Pooler(**parts)
        except BadField as error:
            raise BadField(f"{pooler}.{error.field}", error.value, error.wanted) from None
    return Config(**fields)


def _splits(settings: Mapping[str, Any]) -> list[Any]:
    splits = _decoded(settings.get("DATASETS.TRAIN")) or _decoded(settings.get("DATASETS.TEST"))
    return list(splits) if isinstance(splits, list | tuple) else [splits]
