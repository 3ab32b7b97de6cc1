"""What a port inherits from its original, kept for a machine that cannot load the original."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, cast

from samesight.inputs.settings import Settings, parse_settings
from samesight.inputs.user_function import names_code
from samesight.models import embedded
from samesight.models.loading import load_pair
from samesight.models.types import Graph, Model
from samesight.sides.subject import FOR_THE_CANDIDATE, Subject, plain

_NAMING_FILES = FOR_THE_CANDIDATE | {"mean_file", "preprocess", "priors"}
# The results hold the labels.
_NOT_STORED = _NAMING_FILES | {"labels"}
_SCALING = ("scale", "mean", "std")


def described(model: Model) -> dict[str, Any]:
    """All that a port inherits, as JSON."""
    settings = {entry.name: getattr(model.settings, entry.name) for entry in fields(Settings)}
    settings["decoder"] = "auto" if names_code(settings["decoder"]) else settings["decoder"]
    return {
        "settings": plain({key: value for key, value in settings.items() if key not in _NOT_STORED}),
        "stated": plain({key: value for key, value in model.stated.items() if key not in _NOT_STORED}),
        "scaling_known": model.scaling_known,
        "input_range": list(model.input_range) if model.input_range else None,
    }


def restored(description: Mapping[str, Any], subject: Subject) -> Model:
    """The model that was described, without its graph."""
    files = {
        key: value
        for key, value in subject.settings.items()
        if key in _NAMING_FILES or (key == "decoder" and names_code(value))
    }
    low, high = description["input_range"] or (None, None)
    return Model(
        subject.name,
        cast(Graph, None),
        Settings(**parse_settings(embedded.without_paths(description["settings"]), "settings") | files),
        stated=parse_settings(description["stated"], "stated"),
        input_range=None if low is None or high is None else (float(low), float(high)),
        scaling_known=bool(description["scaling_known"]),
    )


def scaling_shown(original: Model, port: Any, port_settings: Mapping[str, Any]) -> dict[str, Any]:
    """The scaling that a quantised port gives an original that states none, as in `check`; else nothing."""
    # No other format has a quantised input, and an engine cannot be loaded away from its GPU.
    if not (isinstance(port, str | os.PathLike) and os.fspath(port).lower().endswith(".tflite")):
        return {}
    settings = load_pair(original, port, port_settings)[0].settings
    return {} if settings == original.settings else plain({key: getattr(settings, key) for key in _SCALING})
