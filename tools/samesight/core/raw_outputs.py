"""Weighing a sample of every raw output, so that a decoder cannot hide a difference."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results
from samesight.core.statistics import allowance
from samesight.core.words import count_of

Samples = Mapping[str, Any]
_VALUES, _MOST_IMAGES = 128, 200
_GOLDEN = (math.sqrt(5) - 1) / 2
_UNIT = 0.01
# In units: outputs hold much that no result depends on, where rounding is free to do more.
_MARGIN = 15
_LEAST_ERROR, _MOST_ERROR = 0.02, 0.7
# An error of this size, of which a gain and an offset leave this part, is no rounding at any precision.
_PLAIN_ERROR, _LEFT_BY_A_LINE = 0.1, 0.2
_OUTLIER_RATE = 0.05
# Scores near 0 have no size of their own to measure an error by.
_SIZE_OF_SCORES = 0.25


class RawOutputs(NamedTuple):
    faults: list[str]
    notes: list[str]
    noise: float
    """The largest of the outputs' median errors, in the unit of `Noise`."""


def sampled(outputs: Mapping[str, Array]) -> Samples:
    """Outputs of one size are sampled at the same places."""
    samples = {}
    for name, values in outputs.items():
        if values.size and values.dtype.kind in "biuf":
            spread = (np.arange(_VALUES) * _GOLDEN % 1 * values.size).astype(np.int64)
            with np.errstate(over="ignore"):
                sample = (values.flat[spread] if values.size > _VALUES else values.ravel()).astype("<f4")
            samples[name] = {
                "shape": [length for length in values.shape if length != 1],
                "finite": bool(np.isfinite(values).all()),
                "sample": base64.b64encode(sample.tobytes()).decode(),
            }
    return samples


def checked(stored: Mapping[str, Any]) -> Samples:
    """Raises for what `sampled` cannot have made."""
    for entry in stored.values():
        if len(_values(entry)) != min(math.prod(entry["shape"]), _VALUES) or entry["finite"] not in (
            True,
            False,
        ):
            raise ValueError("an output's sample does not fit its shape")
    return stored


def weigh_outputs(
    reference: Results, candidate: Results, keys: Sequence[ImageId], noise: Noise
) -> RawOutputs:
    pairs: dict[str, list[Floats]] = defaultdict(list)
    broken: Counter[tuple[str, str]] = Counter()
    seen: dict[tuple[int, str], None] = {}
    matched = set()
    for place, key in enumerate(keys):
        first, second = (getattr(side.images.get(key), "outputs", None) for side in (reference, candidate))
        if not (first and second):
            continue
        # A lone output is the one that the decoder has read.
        seen |= {
            (index, name): None for index, own in enumerate((first, second)) if len(own) > 1 for name in own
        }
        for name, other in _counterparts(first, second):
            matched |= {(0, name), (1, other)}
            if first[name]["finite"] != second[other]["finite"]:
                broken["candidate" if first[name]["finite"] else "reference", name] += 1
            elif place % math.ceil(len(keys) / _MOST_IMAGES) == 0:
                both = np.array([_values(first[name]), _values(second[other])])
                pairs[name] += [both[:, finite]] if (finite := np.isfinite(both).all(axis=0)).any() else []
    faults = [
        f"The {side}'s output {name} has NaN or infinite values in {count_of(count, 'image')}."
        for (side, name), count in broken.items()
    ]
    notes = [
        f"Only the {side} has {', '.join(names)}. What the decoder does not read of that was not compared."
        for index, side in enumerate(("reference", "candidate"))
        if (names := [name for own, name in seen if own == index and (own, name) not in matched])
    ]
    largest = 0.0
    for name, own in pairs.items():
        if own and (errors := _errors(own)) is not None:
            largest = max(largest, float(np.median(errors)) / _UNIT)
            faults += _faults(name, np.hstack(own), errors, noise)
    return RawOutputs(faults, notes, largest)


def _values(entry: Mapping[str, Any]) -> Floats:
    return np.frombuffer(base64.b64decode(entry["sample"]), "<f4").astype(np.float64)


def _counterparts(first: Samples, second: Samples) -> Iterator[tuple[str, str]]:
    """By name, or else by a shape that no other output has. Converters rename outputs, and reorder them."""
    for name, entry in first.items():
        own, others = (
            [key for key in side if side[key]["shape"] == entry["shape"]] for side in (first, second)
        )
        if name in others:
            yield name, name
        elif len(own) == len(others) == 1:
            yield name, others[0]


def _errors(pairs: Sequence[Floats]) -> Floats | None:
    """Each image's, over the output's size. None if only one side ends in a softmax or a sigmoid."""
    every = np.hstack(pairs)
    are_scores = (every.min(axis=1) >= 0) & (every.max(axis=1) <= 1)
    if are_scores.sum() == 1 and (every[~are_scores].min() < 0 or every[~are_scores].max() > 1.5):
        # The decoder has undone the difference, or else the results show it.
        return None
    size = max(math.sqrt(np.mean(every**2)), _SIZE_OF_SCORES * are_scores.all(), 1e-30)
    return np.array([math.sqrt(np.mean((both[1] - both[0]) ** 2)) / size for both in pairs])


def _faults(name: str, every: Floats, errors: Floats, noise: Noise) -> Iterator[str]:
    most = _MOST_ERROR if noise.open_ended else _MARGIN * _UNIT * noise.output_scale
    beyond = errors > np.clip(most, _LEAST_ERROR, _MOST_ERROR)
    if beyond.sum() > min(allowance(len(errors), _OUTLIER_RATE), len(errors) / 2):
        yield (
            f"The raw output {name} differs by {np.median(errors[beyond]):.0%} of its size, "
            f"in {beyond.sum()} of {count_of(len(errors), 'image')}."
        )
    elif np.median(errors) > _PLAIN_ERROR and (spreads := every.std(axis=1)).all() and every.shape[1] > 2:
        standard = (every - every.mean(axis=1, keepdims=True)) / spreads[:, None]
        left = np.std(standard[1] - standard[0]) * math.sqrt(spreads.prod())
        if left < _LEFT_BY_A_LINE * math.sqrt(np.mean((every[1] - every[0]) ** 2)):
            gain = spreads[1] / spreads[0]
            offset = every[1].mean() - gain * every[0].mean()
            yield f"The raw output {name} is {gain:.3g} times the reference's, plus {offset:.3g}."
