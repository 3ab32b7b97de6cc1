"""The rule by which a program fits an image into its input, from where some images lie in theirs."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from samesight.diagnosis.causes.deeds import at_the_far_corner, to_strides
from samesight.diagnosis.causes.feeding import placed
from samesight.diagnosis.causes.trials import Trial
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size

ROUNDING = "resize_rounding"
"""The id of a trial that is no fault: libraries round a side in different ways."""
# In pixels, with a part of the side for what lies outside a crop.
_SLACK, _SLACK_OF_SIDE = 1.5, 0.004


def roundings(own: Settings) -> list[Trial]:
    return [Trial(ROUNDING, {"rounding": x}) for x in ("down", "nearest", "truncate") if x != own.rounding]


def listed(own: Settings, inputs: Sequence[Size], fractions: Sequence[float] = ()) -> Iterator[list[Trial]]:
    """The fewest changes first. inputs: the tensors' sizes. fractions: of crops, beside the usual ones."""

    def trial(name: str, **changes: Any) -> list[Trial]:
        differing = {key: value for key, value in changes.items() if getattr(own, key) != value}
        return [Trial(name, differing)] if differing else []

    modes: list[list[Trial]] = [[]]
    for resize, fraction in product(
        ("stretch", "crop"), dict.fromkeys((1.0, own.crop_fraction, 0.875, *fractions))
    ):
        modes.append(trial("resize_mode", resize=resize, crop_fraction=fraction))
    for position in ("centre", "top-left"):
        if own.resize == "letterbox":
            modes.append(trial("pad_position", pad_position=position))
        else:
            modes.append(trial("resize_mode", resize="letterbox", pad_position=position))
    modes.append([*trial("resize_mode", resize="letterbox"), at_the_far_corner(own)])
    sizes = [[], trial("input_size", size=inputs[0])] if len({*inputs}) == 1 else [[]]
    options = [[*mode, *size] for size, mode in product(sizes, modes)]
    if own.resize == "letterbox":
        options += [[*mode, stride] for stride, mode in product(to_strides(own), modes[:1] + modes[-3:-1])]
    options += [
        trial("resize_mode", resize="none", multiple=1, pad_multiple=each)
        for each in dict.fromkeys((own.pad_multiple, 1, 32))
    ]
    short, long = (max(map(side, inputs)) for side in (min, max))
    for most in (own.max_size, long):
        named = "input_size" if own.resize == "short-side" else "resize_mode"
        options.append(trial(named, resize="short-side", size=Size(short, short), max_size=most))
    for option in options:
        yield option
        yield from ([*option, each] for each in roundings(own))


def matching(own: Settings, found: Sequence[Placement]) -> list[list[Trial]]:
    """Those that put each image about where it was found, and of those that put them alike only the first."""
    kept = np.median([np.max(np.divide(each.input, each.resized)) for each in found])
    side = min(found[0].input)
    # The resized side is a whole number, which the fraction must give.
    fractions = [round(side / (round(side / kept) + more + 0.4), 4) for more in (0, -1, 1) if kept < 0.995]
    options: dict[tuple[Any, ...], list[Trial]] = {}
    for option in listed(own, [each.input for each in found], [min(each, 1.0) for each in fractions]):
        theirs = [placed(each.image, own, option) for each in found]
        if all(map(_is_near, theirs, found)):
            options.setdefault(tuple((each.resized, each.corner) for each in theirs), option)
    return list(options.values())


def _is_near(one: Placement, other: Placement) -> bool:
    edges = [np.array([each.corner, np.add(each.corner, each.resized)]) for each in (one, other)]
    slack = _SLACK + _SLACK_OF_SIDE * np.array(other.resized)
    return one.input == other.input and bool((np.abs(edges[0] - edges[1]) <= slack).all())


def described(placement: Placement) -> str:
    left, top = placement.corner
    return f"{placement.resized} at ({left:g}, {top:g}) of {placement.input}"
