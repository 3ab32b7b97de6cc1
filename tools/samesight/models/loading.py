"""From what the user typed as MODEL to a model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from samesight.base.files import StrPath
from samesight.base.limits import MAX_MEAN_BYTES, check_model_sizes, check_size
from samesight.base.reading import absolute, files_opened, protect
from samesight.core.plan import read_plan
from samesight.inputs.config import input_range, read_config, spanning
from samesight.inputs.conventions import SCALING
from samesight.inputs.settings import parse_settings
from samesight.models.formats import open_source
from samesight.models.settling import settled
from samesight.models.types import Model

# A range that was calibrated on photographs falls a little short of black and white, or beyond them by a step.
_RANGE_SLACK, _LEAST_SHARED = 0.02, 0.8


def load_model(
    model: Any, weights: StrPath | None, config: StrPath | None, settings: Mapping[str, Any]
) -> Model:
    with files_opened() as opened:
        changes = (read_config(config) if config else {}) | parse_settings(settings)
        # Before the model's framework takes its seconds to load.
        check_size(changes.get("mean_file"), MAX_MEAN_BYTES)
        if changes.get("plan"):
            read_plan(changes["plan"])
        loaded = settled(*open_source(model, weights), None, changes)
    loaded = _having_read(loaded, [*opened, model, weights])
    if loaded.input_range and not loaded.scaling_known:
        return replace(loaded, settings=spanning(loaded.settings, *loaded.input_range))
    return _fitting_its_range(loaded)


def load_pair(original: Model, converted: Any, settings: Mapping[str, Any]) -> tuple[Model, Model]:
    """The original and its port. Where neither says how pixels are scaled, a quantised input's range shows it."""
    port = load_converted(converted, original, settings)
    if port.lacks_size:
        note = (
            f"{port.name} does not say what size it takes, and got each image at its own. --size gives one."
        )
        port = replace(port, lacks_size=False, notes=(*port.notes, note))
    if original.lacks_size and port.settings.size:
        sized = replace(original.settings, size=port.settings.size, resize=port.settings.resize)
        note = f"{original.name} does not say what size it takes, and got that of {port.name}, {sized.size}."
        original = replace(original, settings=sized, lacks_size=False, notes=(*original.notes, note))
    if "resize" in original.assumed and original.settings.size == port.settings.size:
        # What the port's file states is better than a guess.
        keys = {"resize", "filter", "rounding"} & port.stated.keys() - port.named - original.named
        original = replace(
            original, settings=replace(original.settings, **{key: port.stated[key] for key in keys})
        )
    told = original.scaling_known or original.input_range
    if told or port.input_range is None:
        return original, _fitting_its_range(port)
    wanted = input_range(port.settings) if port.scaling_known else port.input_range
    if wanted[0] > -_RANGE_SLACK and wanted[1] < 1 + _RANGE_SLACK:
        return original, _fitting_its_range(port)
    note = f"Nothing says how {original.name} scales pixels, so it got them from {_span(wanted)}, as {port.name} does."
    if port.scaling_known:
        scaled = replace(original.settings, **{key: getattr(port.settings, key) for key in SCALING})
    else:
        scaled = spanning(original.settings, *wanted)
        port = replace(port, settings=spanning(port.settings, *wanted))
    return replace(original, settings=scaled, notes=(*original.notes, note)), port


def _fitting_its_range(model: Model) -> Model:
    if model.input_range is None:
        return model
    (low, high), (darkest, brightest) = model.input_range, input_range(model.settings)
    shared = min(high, brightest) - max(low, darkest)
    if shared > _LEAST_SHARED * max(high - low, brightest - darkest):
        return model
    note = (
        f"The input of {model.name} is quantised for values from {_span((low, high))}, "
        f"and gets them from {_span((darkest, brightest))}. Check --scale, --mean and --std, or its calibration."
    )
    return replace(model, notes=(*model.notes, note))


def _span(ends: tuple[float, float]) -> str:
    return " to ".join(f"{end:.3g}" for end in ends)


def weights_and_settings(against_set: Mapping[str, Any]) -> tuple[StrPath | None, dict[str, Any]]:
    """A port may keep its weights in a file of their own, as a Caffe model does."""
    settings = dict(against_set)
    weights = settings.pop("weights", None)
    check_model_sizes(weights)
    return weights, parse_settings(settings, "--against-set")


def load_converted(converted: Any, original: Model, settings: Mapping[str, Any]) -> Model:
    """A port of `original`, which keeps its settings except where the file or `settings` says otherwise."""
    with files_opened() as opened:
        weights, changes = weights_and_settings(settings)
        name, source = open_source(converted, weights)
        model = settled(name, source, original, changes)
    model = _having_read(model, [*opened, converted, weights])
    if source.fixed_size and not original.lacks_size and (note := _other_pixels(model, original)):
        return replace(model, notes=(*model.notes, note))
    return model


def _other_pixels(port: Model, original: Model) -> str | None:
    """Why a port of a fixed size gets other pixels than its original, if it does."""
    size, resize = port.settings.size, port.settings.resize
    if size != original.settings.size:
        return (
            f"{port.name} takes {size} only, so the two sides saw other pixels. "
            f"Add --size {size} --resize {resize} to give both the same."
        )
    if resize != original.settings.resize and "resize" not in original.assumed:
        return (
            f"The two sides resize differently: {original.settings.resize} for {original.name}, and {resize} for "
            f"{port.name}. Add --resize {resize} to give both the same pixels."
        )
    return None


def _having_read(model: Model, names: Iterable[Any]) -> Model:
    named = (name for name in (*names, model.settings.mean_file) if isinstance(name, str | os.PathLike))
    model = replace(model, read=(*model.read, [absolute(name) for name in named if os.path.isfile(name)]))  # noqa: PTH113
    protect(model.files, model.name)
    return model
