"""Weighing a sample of every raw output, so that a decoder cannot hide a difference."""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import ImageInfo, Results
from samesight.core.spreading import in_parts, runs_of
from samesight.core.statistics import allowance, expit
from samesight.core.words import count_of

Samples = Mapping[str, Any]
_VALUES, _MOST_IMAGES = 128, 200
_GOLDEN = (math.sqrt(5) - 1) / 2
_UNIT = 0.01
_SIDES = ("reference", "candidate")
# Up to this many values may each be a quantity of its own.
_FEW_VALUES = 16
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
    doubts: list[str]
    notes: list[str]
    noise: float
    """The largest of the outputs' median errors, in the unit of `Noise`."""


class _Seen(NamedTuple):
    """In some images, by the outputs' names."""

    pairs: dict[str, list[Floats]]
    softmaxed: dict[str, list[bool]]
    broken: Counter[tuple[str, str]]
    unmatched: dict[str, dict[str, None]]

    @classmethod
    def nothing(cls) -> "_Seen":
        return cls(defaultdict(list), defaultdict(list), Counter(), {side: {} for side in _SIDES})

    def add(self, other: "_Seen") -> None:
        for name in other.pairs:
            self.pairs[name] += other.pairs[name]
            self.softmaxed[name] += other.softmaxed[name]
        self.broken.update(other.broken)
        for side in _SIDES:
            self.unmatched[side] |= other.unmatched[side]


def sampled(outputs: Mapping[str, Array], head: str | None = None) -> Samples:
    """Outputs of one size are sampled at the same places. head: their meaning, where a port's may have another."""
    samples = {}
    for name, values in outputs.items():
        if values.size and values.dtype.kind in "biuf":
            spread = (np.arange(_VALUES) * _GOLDEN % 1 * values.size).astype(np.int64)
            with np.errstate(over="ignore"):
                sample = (values.flat[spread] if values.size > _VALUES else values.ravel()).astype("<f4")
            samples[name] = {
                "shape": [length for length in values.shape if length != 1],
                "finite": bool(np.isfinite(values).all()),
                "softmax": _sums_to_one(values),
                "sample": base64.b64encode(sample.tobytes()).decode(),
            } | ({"head": head} if head else {})
    return samples


def _sums_to_one(values: Array) -> bool:
    """Along an axis. In 8 bits a softmax loses its many small terms."""
    if values.dtype.kind != "f" or not 0 <= values.min() <= values.max() <= 1:
        return False
    sums = (values.sum(axis) for axis, length in enumerate(values.shape) if length > 1)
    return any(each.min() > 0.5 and each.max() < 1.05 for each in sums)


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
    weighed = frozenset(keys[:: math.ceil(len(keys) / _MOST_IMAGES) or 1])
    seen = _Seen.nothing()
    for part in in_parts(partial(_seen_in, weighed), runs_of(keys), reference.images, candidate.images):
        seen.add(part)
    pairs, softmaxed, broken, unmatched = seen
    found = RawOutputs([], [], [], 0.0)
    for (side, name), count in broken.items():
        words = f"output {name} has NaN or infinite values in {count_of(count, 'image')}"
        if side == "both":
            found.doubts.append(f"The {words} on both sides. Fix the reference first.")
        else:
            found.faults.append(f"The {side}'s {words}.")
    found.notes.extend(
        f"Only the {side} has {', '.join(names)}. What the decoder does not read of that was not compared."
        for side, names in unmatched.items()
        if names
    )
    largest = 0.0
    for name, own in pairs.items():
        # The decoder has undone a softmax that one side ends in, or else the results show it.
        if not all(softmaxed[name]):
            # An infinity on both sides is a mask.
            masked = [np.where(np.isfinite(both).all(axis=0), both, 0) for both in own]
            errors, compared = min(
                ((_errors(each), each) for each in _readings(masked)), key=lambda x: x[0].sum()
            )
            largest = max(largest, float(np.median(errors)) / _UNIT)
            found.faults.extend(_faults(name, np.hstack(compared), errors, noise))
    return found._replace(noise=largest)


def _seen_in(
    weighed: Collection[ImageId], keys: Sequence[ImageId], *sides: Mapping[ImageId, ImageInfo]
) -> _Seen:
    """weighed: the images whose values are compared. The rest are searched for values that are not finite."""
    pairs, softmaxed, broken, unmatched = seen = _Seen.nothing()
    for key in keys:
        first, second = (getattr(side.get(key), "outputs", None) for side in sides)
        if not (first and second):
            continue
        links = dict(_counterparts(first, second))
        for side, own, linked in zip(_SIDES, (first, second), (links, links.values()), strict=True):
            broken.update((side, name) for name in own if name not in linked and _has_nan(own[name]))
            # A lone output is the one that the decoder has read.
            unmatched[side] |= dict.fromkeys(name for name in own if name not in linked and len(own) > 1)
        for name, other in links.items():
            if first[name]["finite"] != second[other]["finite"]:
                broken[_SIDES[first[name]["finite"]], name] += 1
            elif _has_nan(first[name]):
                broken["both", name] += 1
            elif key in weighed:
                pairs[name].append(np.array([_values(first[name]), _values(second[other])]))
                softmaxed[name].append(first[name].get("softmax") != second[other].get("softmax"))
    return seen


def _has_nan(entry: Mapping[str, Any]) -> bool:
    return not entry["finite"] and bool(np.isnan(_values(entry)).any())


def _values(entry: Mapping[str, Any]) -> Floats:
    return np.frombuffer(base64.b64decode(entry["sample"]), "<f4").astype(np.float64)


def _counterparts(first: Samples, second: Samples) -> Iterator[tuple[str, str]]:
    """By name, and the rest by shape and likeness. Converters rename outputs, and reorder them."""
    if len({entry["head"] for entry in (*first.values(), *second.values()) if "head" in entry}) > 1:
        return
    named = [name for name in first if name in second and first[name]["shape"] == second[name]["shape"]]
    yield from zip(named, named, strict=True)
    options = sorted(
        (np.abs(np.nan_to_num(_values(first[name]) - _values(second[other]), nan=np.inf)).max(), name, other)
        for name in first.keys() - named
        for other in second.keys() - named
        if first[name]["shape"] == second[other]["shape"]
    )
    while options:
        _, name, other = options[0]
        yield name, other
        options = [option for option in options if option[1] != name and option[2] != other]


def _readings(pairs: list[Floats]) -> Iterator[list[Floats]]:
    """As they are, and with a sigmoid on one side if only the other has scores."""
    yield pairs
    every = np.hstack(pairs)
    are_scores = (every.min(axis=1) >= 0) & (every.max(axis=1) <= 1)
    if are_scores.sum() == 1:
        yield [np.where(are_scores[:, None], both, expit(both)) for both in pairs]


def _errors(pairs: Sequence[Floats]) -> Floats:
    """Each image's, over the output's size."""
    every = np.hstack(pairs)
    size: Floats | float = max(
        math.sqrt(np.mean(every**2)), _SIZE_OF_SCORES * (0 <= every.min() <= every.max() <= 1), 1e-30
    )
    if len({both.shape for both in pairs}) == 1 and pairs[0].shape[1] <= _FEW_VALUES:
        size = np.maximum(np.sqrt(np.mean(np.square(pairs), axis=(0, 1))), min(float(size), 1.0))
    return np.array([math.sqrt(np.mean(((both[1] - both[0]) / size) ** 2)) for both in pairs])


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
