"""A trial in words: what the program does, beside what the model expects."""

from collections.abc import Iterator

import numpy as np

from samesight.diagnosis.causes.trials import Trial
from samesight.inputs.settings import Settings, Size, spelled

_PLACES = {"centre": "on both sides", "top-left": "right and below"}
_USUAL_SIDES, _MOST_UNRESIZED = (224, 256, 299, 320, 384, 416, 512, 640), 2**20
_MODES = {
    "stretch": "a stretch",
    "letterbox": "a letterbox",
    "crop": "a centre crop",
    "short-side": "its shorter side",
    "height": "its height",
    "none": "no resizing",
}


def deed_of(trial: Trial, expected: Settings, done: Settings) -> str:
    """Words that follow "The program"."""
    if trial.deed:
        return trial.deed
    if trial.words:
        return f"gives the model {trial.words}"
    verb, states = (
        "has",
        [", ".join(f"{key} {spelled(getattr(own, key))}" for key in trial.keys) for own in (done, expected)],
    )
    if trial.id == "pad_value":
        verb, states = "pads with", [spelled(own.pad_value) for own in (done, expected)]
    elif trial.id == "pad_position":
        verb, states = "pads", [_PLACES[own.pad_position] for own in (done, expected)]
        states[1] = f"padding {states[1]}"
    elif trial.id == "channel_order":
        verb, states = "gives", [own.channels.upper() for own in (done, expected)]
    elif trial.id == "resize_filter":
        verb, states = "resizes with", [f"the {own.filter} filter" for own in (done, expected)]
    elif trial.id == "resize_mode":
        verb, states = "resizes by", [_mode(own) for own in (done, expected)]
        if done.resize == "none":
            verb, states = "does not resize", ["the image", f"it resized by {states[1]}"]
    elif trial.id == "input_size" and trial.keys == ["size"]:
        verb, states = "resizes to", [str(own.size) for own in (done, expected)]
    elif trial.aspect == "scaling":
        verb, states = "gives", [_scaled(own) for own in (done, expected)]
    return f"{verb} {states[0]}; the model expects {states[1]}"


def to_strides(expected: Settings) -> list[Trial]:
    deed = "pads only to a multiple of {}; the reference pads to " + str(expected.size)
    return [Trial("pad_to_stride", deed=deed.format(stride), stride=stride) for stride in (32, 64)]


def at_other_sizes(expected: Settings, most_pixels: int) -> Iterator[Trial]:
    """A model of a fixed size refuses these at once. most_pixels: of an image."""
    if not expected.size or expected.preprocess or expected.varies:
        return
    side = min(expected.size)
    if most_pixels <= _MOST_UNRESIZED:
        yield Trial("resize_mode", {"resize": "none"})
    yield Trial("resize_mode", {"resize": "short-side", "size": Size(side, side)})
    for other in (each for each in _USUAL_SIDES if side / 2 <= each <= 1.5 * side):
        if expected.size != Size(other, other):
            yield Trial("input_size", {"size": Size(other, other)})


def at_the_far_corner(expected: Settings) -> Trial:
    deed = f"pads left and above; the model expects padding {_PLACES[expected.pad_position]}"
    return Trial("pad_position", deed=deed, shares=(1, 1))


def _mode(settings: Settings) -> str:
    kept = f" of the middle {settings.crop_fraction:.1%}" * (settings.crop_fraction < 1)
    return _MODES.get(settings.resize, settings.resize) + kept * (settings.resize in ("crop", "stretch"))


def _scaled(settings: Settings) -> str:
    if len(settings.mean) + len(settings.std) > 2:
        return f"(pixel / {spelled(settings.scale)} - ({spelled(settings.mean)})) / ({spelled(settings.std)})"
    low, high = (np.array([0, 255]) / settings.scale - settings.mean) / settings.std
    return f"values from {low + 0:.3g} to {high:.3g}"
