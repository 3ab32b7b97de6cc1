"""Between a `Config` and settings: Detectron2's values under their dotted keys."""

import ast
import os
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from detectors.config import datasets
from detectors.config.keys import (
    CLASS_NAMES,
    KEYPOINT_ON,
    META_ARCHITECTURE,
    ROI_HEADS,
    Honoured,
    Required,
    keys_of,
)
from detectors.config.limits import LEVELS, BadField, shown
from detectors.config.schema import POOLERS, Config, Pooler
from detectors.config.unknown_keys import check_keys
from samesight import SamesightError
from samesight.plugin.system import without_warnings

Settings = dict[str, Any]

# At inference they are all the same sum.
_BATCH_NORMS = ("FrozenBN", "BN", "SyncBN", "nnSyncBN", "naiveSyncBN", "naiveSyncBN_N")
# A key's words for a field's values. The first word for each value is the one that is written.
_WORDS: dict[str, dict[str, Any]] = {
    "NORM": {"": False} | dict.fromkeys(_BATCH_NORMS, True) | {"GN": "GN"},
    "POOLER_TYPE": {"ROIAlignV2": True, "ROIAlign": False},
}
_MOST_REFUSALS = 3
OTHER_MODELS = (
    "Faster, Mask, Keypoint, Cascade and rotated R-CNN and RetinaNet run here, on a ResNet or ResNeXt with FPN. "
    "To check another model's export all the same, make your Detectron2 a side: in app.py, write `def detect(bgr): "
    "return predictor(bgr)` around its DefaultPredictor, and run "
    "`samesight check predict:app.py:detect IMAGES --against model.onnx`."
)


def to_config(settings: Mapping[str, Any]) -> Config:
    architecture = _architecture(settings)
    honoured, required = keys_of(architecture, _decoded(settings.get(KEYPOINT_ON)) is True)
    defaults = {key: entry.default for table in (honoured, required) for key, entry in table.items()}
    values = {key: _decoded(settings.get(key, default)) for key, default in defaults.items()}
    # A path can look like a number.
    values["MODEL.WEIGHTS"] = settings.get("MODEL.WEIGHTS") or ""
    refusals = {
        key: entry
        for key, entry in required.items()
        if not _is_met(key, entry, values) and not _is_unused(key, values)
    }
    # Another architecture explains its own unknown keys, and a mistyped key explains a default that is refused.
    if not set(refusals) & set(settings):
        check_keys(settings, allow_projects=True)
    if refusals:
        raise SamesightError(_refusal(refusals, values, settings))
    try:
        fields = {entry.field: _field_value(key, entry, values) for key, entry in honoured.items()}
        config = _built(fields | {"architecture": architecture})
    except BadField as error:
        [key] = (key for key, entry in honoured.items() if entry.field == error.field)
        raise BadField(key, values[key], error.wanted) from None
    names = config.class_names or datasets.class_names(_splits(settings), config.num_classes)
    return replace(config, class_names=names)


def to_settings(config: Config) -> Settings:
    """With the types that Detectron2 insists on."""
    honoured, required = keys_of(config.architecture, config.keypoint_on)
    settings = {key: _plain(entry.value) for key, entry in required.items()}
    # It is off by default, and Detectron2 0.6 would refuse it.
    settings.pop("MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE", None)
    for key, (field, _) in honoured.items():
        value = attrgetter(field)(config)
        if words := _WORDS.get(key.rpartition(".")[2]):
            value = next(word for word, meaning in words.items() if meaning == value)
        settings[key] = int(value) if field == "rpn_min_size" and value.is_integer() else _plain(value)
    if config.architecture == "cascade":
        # Only training reads their values, but Detectron2 counts the stages by them.
        stages = range(len(config.cascade_box_weights))
        settings["MODEL.ROI_BOX_CASCADE_HEAD.IOUS"] = [min(5 + stage, 9) / 10 for stage in stages]
    splits = [split for split, dataset in datasets.DATASETS.items() if dataset.classes == config.class_names]
    if splits or not config.class_names:
        del settings[CLASS_NAMES]
    return settings | {"DATASETS.TRAIN": splits}


def _architecture(settings: Mapping[str, Any]) -> str:
    """Any that is none of the others is held to Faster R-CNN's keys."""
    for architecture, key in (
        ("retinanet", META_ARCHITECTURE),
        ("cascade", ROI_HEADS),
        ("rotated", ROI_HEADS),
    ):
        if _decoded(settings.get(key)) == keys_of(architecture).required[key].value:
            return architecture
    return "rcnn"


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


def _is_met(key: str, required: Required, values: Settings) -> bool:
    value = list(values[key]) if isinstance(values[key], tuple) else values[key]
    equivalents: dict[str, list[Any]] = {
        "MODEL.RPN.CONV_DIMS": [[values["MODEL.FPN.OUT_CHANNELS"]]],
        "MODEL.RETINANET.NORM": [None],
    }
    return value in (required.value, *equivalents.get(key, ()))


def _refusal(refused: Mapping[str, Required], values: Settings, settings: Mapping[str, Any]) -> str:
    keys = list(refused)
    reasons = [
        f"{key} is {shown(values[key])}{'' if key in settings else ' by default'}, "
        f"which means {refused[key].feature}; only {refused[key].value!r} is supported."
        for key in keys[:_MOST_REFUSALS]
    ]
    if len(keys) > _MOST_REFUSALS:
        reasons.append(f"Also unsupported: {', '.join(keys[_MOST_REFUSALS:])}.")
    if "MODEL.BACKBONE.NAME" in refused and not set(keys) & set(settings):
        base = "RetinaNet" if values[META_ARCHITECTURE] == "RetinaNet" else "RCNN-FPN"
        reasons.append(f"For a model with FPN, add `_BASE_: Base-{base}.yaml`.")
    return " ".join([*reasons, OTHER_MODELS])


def _field_value(key: str, honoured: Honoured, values: Settings) -> Any:
    value, (field, default) = values[key], honoured
    if words := _WORDS.get(key.rpartition(".")[2]):
        word = "" if value is None else value
        if isinstance(word, str) and word in words:
            return words[word]
        if _is_unused(key, values):
            return words[default]
        raise BadField(field, value, f"one of those supported: {', '.join(map(repr, words))}")
    if (
        field in ("anchor_sizes", "anchor_ratios", "anchor_angles")
        and isinstance(value, list | tuple)
        and value
    ):
        # One list, nested or not, serves every level.
        levels = value if isinstance(value[0], list | tuple) else [value]
        return levels * LEVELS if len(levels) == 1 else levels
    if field.endswith("sampling_ratio") and value == -1:
        return 0
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _built(fields: dict[str, Any]) -> Config:
    for pooler in POOLERS:
        own = [field for field in fields if field.startswith(f"{pooler}.")]
        try:
            if own:
                fields[pooler] = Pooler(**{field.partition(".")[2]: fields.pop(field) for field in own})
        except BadField as error:
            raise BadField(f"{pooler}.{error.field}", error.value, error.wanted) from None
    return Config(**fields)


def _splits(settings: Mapping[str, Any]) -> list[Any]:
    splits = _decoded(settings.get("DATASETS.TRAIN")) or _decoded(settings.get("DATASETS.TEST"))
    return list(splits) if isinstance(splits, list | tuple) else [splits]
