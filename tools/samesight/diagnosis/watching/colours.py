"""What a program does to an image's colours, from its pixels and the values that they became."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.diagnosis.causes import pictures
from samesight.diagnosis.causes.families import with_gamma
from samesight.diagnosis.causes.trials import Trial, black_and_white, changed, scaling, usual_scalings
from samesight.inputs.settings import Settings

# A simpler account may leave this many times the error of the best, and so many levels more.
_TIMES, _LEVELS = 1.15, 0.25
_SLIGHT = 2
_KNOTS = np.array([0, 16, 32, 64, 96, 127, 128, 160, 192, 224, 255])
_SHOWN = (0, 64, 127, 128, 192, 255)
_NAMES = np.array(["red", "green", "blue"])


class Colouring(NamedTuple):
    trials: list[Trial]
    error: float
    """In the tensor's unit."""


def levels_of(values: Array, settings: Settings) -> Floats:
    """(N, channels) values as the pixels that give them, in the input's order."""
    return np.asarray((values * settings.std + settings.mean) * settings.scale)


def colouring(
    own: Settings, pixels_under: Callable[[list[Trial]], Array], values: Array, level: float
) -> list[Trial]:
    """The simplest account that does about as well as any.

    pixels_under: gives (N, channels) in RGB. values: what they became. level: about one level, in their unit.
    """
    options = list(_accounts(own, pixels_under, values))
    bar = _TIMES * min(each.error for each in options) + _LEVELS * level
    trials = next(each.trials for each in options if each.error <= bar)
    return [trial for trial in trials if trial.aspect != "scaling" or not _is_slight(own, trial)]


def _is_slight(own: Settings, trial: Trial) -> bool:
    """As from dividing by 256 for 255, or from a conversion that truncates."""
    ends = [black_and_white(each) for each in (own, changed(own, [trial]))]
    return bool(np.abs(ends[0] - ends[1]).max() < _SLIGHT * np.ptp(ends[0], axis=0).min() / 255)


def _accounts(
    own: Settings, pixels_under: Callable[[list[Trial]], Array], values: Array
) -> Iterator[Colouring]:
    plain = pixels_under([])
    in_colour = plain.shape[1] == 3

    def scored(trials: list[Trial], pixels: Array) -> Colouring:
        settings = changed(own, trials)
        made = (_ordered(pixels, settings) / settings.scale - settings.mean) / settings.std
        return Colouring(trials, _size(made - values))

    other = {"channels": "bgr" if own.channels == "rgb" else "rgb"}
    orders = [[], [Trial("channel_order", other)]] if in_colour else [[]]
    cameras = [([each], pixels_under([each])) for each in pictures.of_colours()] if in_colour else []
    for camera, pixels in [([], plain), *cameras]:
        ways = [*orders, *([[Trial("channel_order", other, reverses=True)]] * in_colour)]
        for order in orders:
            listed = usual_scalings(changed(own, order))
            ways += [
                [*order, scaling(own, each)] for each in listed if in_colour or len(each.mean + each.std) == 2
            ]
        yield from (scored([*camera, *way], pixels) for way in ways)
    for (camera, pixels), together, order in product([([], plain), *cameras], (True, False), orders):
        if fitted := _scaling(own, _ordered(pixels, changed(own, order)), values, together):
            yield scored([*camera, *order, fitted], pixels)
    for order in orders:
        pixels, levels = _ordered(plain, changed(own, order)), levels_of(values, own)
        power = _power(pixels, levels)
        yield scored([with_gamma(power), *order], 255 * (plain / 255) ** power)
    if in_colour:
        terms = np.column_stack([plain, np.ones(len(plain))])
        mixture = np.linalg.lstsq(terms, _ordered(levels_of(values, own), own), rcond=None)[0]
        yield scored([_mixing(mixture.T)], (terms @ mixture).clip(0, 255))
    for order in orders:
        yield _curve(own, order, _ordered(plain, changed(own, order)), values)


def _ordered(pixels: Array, settings: Settings) -> Array:
    return pixels[:, ::-1] if settings.channels == "bgr" else pixels


def _size(errors: Array) -> float:
    return float(np.nan_to_num(np.sqrt(np.mean(np.square(errors))), nan=np.inf))


def _scaling(own: Settings, pixels: Array, values: Array, together: bool) -> Trial | None:
    """together: whether the channels share a gain and an offset."""
    pairs = [(pixels.ravel(), values.ravel())] if together else zip(pixels.T, values.T, strict=True)
    gain, offset = np.transpose([np.linalg.lstsq(np.vander(x, 2), y, rcond=None)[0] for x, y in pairs])
    if not (np.isfinite(gain) & (gain > 0)).all():
        return None
    mean, std = (tuple(float(f"{x:.4g}") for x in each) for each in ((-offset / gain).round(1) + 0, 1 / gain))
    return scaling(own, replace(own, scale=1.0, mean=mean, std=std))


def _power(pixels: Array, levels: Array) -> float:
    inside = (pixels > 16) & (pixels < 240) & (levels > 1) & (levels < 254)
    ratios = np.log(levels[inside] / 255) / np.log(pixels[inside] / 255)
    return round(float(np.median(ratios)), 2) if len(ratios) else 1.0


def _mixing(matrix: Floats) -> Trial:
    """matrix: (3, 4), with the offsets last."""
    weights = matrix[:, :3]
    if np.abs(weights - weights[0]).max() < 0.02:
        deed = "gives the image in gray; the model expects its colours"
    elif np.abs(matrix / [1, 1, 1, 100] - np.eye(3, 4)[weights.argmax(axis=1)]).max() < 0.03:
        given = ", ".join(_NAMES[weights.argmax(axis=1)])
        return pictures.recolouring(
            "channel_order", f"gives {given} for the model's red, green, blue", matrix
        )
    else:
        rows = ("{:.2f} R {:+.2f} G {:+.2f} B {:+.0f}".format(*row) for row in matrix.round(2) + 0)
        deed = f"gives {', '.join(rows)} for the model's R, G, B"
    return pictures.recolouring("colour_transform", deed, matrix)


def _curve(own: Settings, order: list[Trial], pixels: Array, values: Array) -> Colouring:
    """One for all channels. The step in the middle is for bytes that are read with the other sign."""
    shares = np.column_stack([np.interp(pixels.ravel(), _KNOTS, each) for each in np.eye(len(_KNOTS))])
    heights = np.linalg.lstsq(shares, values.ravel(), rcond=None)[0]
    black, white = black_and_white(own)[:, 0]
    wraps = -np.diff(heights).min() > np.ptp(heights) / 2
    levels = ", ".join(map(str, _SHOWN))
    given = ", ".join(f"{x:.3g}" for x in np.interp(_SHOWN, _KNOTS, heights).round(3) + 0)
    deed = "reads bytes with the wrong sign, and so " * bool(wraps) + (
        f"turns the levels {levels} into {given}; the model expects even steps from {black + 0:.3g} to {white:.3g}"
    )
    trial = Trial(
        "input_quantisation" if wraps else "value_range",
        deed=deed,
        rearrange=partial(_curved, own, tuple(heights.tolist())),
    )
    return Colouring([*order, trial], _size(shares @ heights - values.ravel()))


def _curved(own: Settings, heights: Sequence[float], batch: Array) -> Array:
    axis = own.layout.index("c")
    levels = np.moveaxis(levels_of(np.moveaxis(batch, axis, -1), own), -1, axis)
    return np.asarray(np.interp(levels.round(), _KNOTS, heights), np.float32)
