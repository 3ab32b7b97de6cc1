"""From what the user typed as MODEL to a model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.limits import MAX_MEAN_BYTES, check_size
from samesight.base.reading import absolute, files_opened, protect
from samesight.core.plan import read_plan
from samesight.inputs.config import check_settings, input_range, overridden, read_config, spanning
from samesight.inputs.mean_image import mean_image
from samesight.inputs.settings import Settings, parse_settings
from samesight.models.formats import open_source
from samesight.models.types import Model, Source

_FEWEST_LEVELS = 32
_SCALING = {"scale", "mean", "std", "mean_file"}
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
        loaded = _settled(*open_source(model, weights), Settings(), {}, changes)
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
    told = original.scaling_known or original.input_range
    if told or port.input_range is None:
        return original, _fitting_its_range(port)
    wanted = input_range(port.settings) if port.scaling_known else port.input_range
    if wanted[0] > -_RANGE_SLACK and wanted[1] < 1 + _RANGE_SLACK:
        return original, _fitting_its_range(port)
    note = f"Nothing says how {original.name} scales pixels, so it got them from {_span(wanted)}, as {port.name} does."
    if port.scaling_known:
        scaled = replace(original.settings, **{key: getattr(port.settings, key) for key in _SCALING})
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


def load_converted(converted: Any, original: Model, settings: Mapping[str, Any]) -> Model:
    """A port of `original`, which keeps its settings except where the file or `settings` says otherwise."""
    with files_opened() as opened:
        changes = parse_settings(settings, "--against-set")
        name, source = open_source(converted, None)
        # The pipeline tries the original's decoder first, but a converter may have added or removed a head.
        base = replace(original.settings, decoder="auto")
        if "layout" in original.stated and "layout" not in source.settings:
            base = replace(base, layout="nchw")
        model = _settled(name, source, base, original.stated, changes)
    model = _having_read(model, [*opened, converted])
    sizes = [(side.settings.size, side.settings.resize) for side in (original, model)]
    if source.fixed_size and sizes[0] != sizes[1] and not original.lacks_size:
        note = (
            f"{name} takes {source.fixed_size} only, so the two sides saw other pixels. "
            f"Add --size {source.fixed_size} --resize {model.settings.resize} to give both the same."
        )
        return replace(model, notes=(*model.notes, note))
    return model


def _having_read(model: Model, names: Iterable[Any]) -> Model:
    named = (name for name in (*names, model.settings.mean_file) if isinstance(name, str | os.PathLike))
    model = replace(model, read=(*model.read, [absolute(name) for name in named if os.path.isfile(name)]))  # noqa: PTH113
    protect(model.files, model.name)
    return model


def _settled(
    name: str, source: Source, base: Settings, known: Mapping[str, Any], changes: Mapping[str, Any]
) -> Model:
    """known: what `base` has taken in already. A port that only repeats it must not undo the flags that followed."""
    if source.at_size and changes.get("size", source.fixed_size) != source.fixed_size:
        source = source.at_size(changes["size"])
    stated = parse_settings(source.settings, name)
    guesses = parse_settings(source.guesses) if base.resize == "none" else {}
    settings = overridden(
        base, guesses | {key: value for key, value in stated.items() if known.get(key) != value}
    )
    if source.gray is not None and source.gray != (settings.channels == "gray"):
        settings = replace(settings, channels="gray" if source.gray else "rgb")
    settings = overridden(settings, changes)
    if source.gray is not None and source.gray != (settings.channels == "gray"):
        raise SamesightError(
            f"{name} takes {'one channel' if source.gray else 'three channels'}. Leave out --channels."
        )
    if source.fixed_size:
        if changes.get("size", source.fixed_size) != source.fixed_size:
            raise SamesightError(
                f"{name} takes {source.fixed_size} images, not {changes['size']}. Leave out --size, or export it again."
            )
        varies = settings.resize in ("none", "short-side")
        if varies and "resize" in changes:
            raise SamesightError(
                f"{name} takes {source.fixed_size} images, which --resize {settings.resize} does not give. "
                "Choose stretch, letterbox or crop."
            )
        settings = replace(settings, size=source.fixed_size, resize="stretch" if varies else settings.resize)
    check_settings(settings)
    levels = 255 / settings.scale / max(map(abs, settings.std)) + 1
    if source.integer_pixels and levels < _FEWEST_LEVELS:
        raise SamesightError(
            f"{name} takes whole numbers, and these settings would leave only {levels:.0f} gray levels. "
            "Leave out --scale, --mean and --std."
        )
    scaling_known = bool((stated.keys() | changes.keys()) & _SCALING)
    if settings.mean_file and source.fixed_size:
        mean_image(settings.mean_file, source.fixed_size, 1 if settings.channels == "gray" else 3)
    advice = (
        (source.scaling_advice,) if source.scaling_advice and not scaling_known and base == Settings() else ()
    )
    lacks_size = source.needs_size and settings.resize == "none" and "resize" not in changes
    traits = (source.integer_pixels, source.adapter, source.input_range, scaling_known)
    return Model(
        name, source.graph, settings, source.notes + advice, stated, *traits, (source.files,), lacks_size
    )
