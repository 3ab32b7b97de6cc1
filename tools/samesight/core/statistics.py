"""The few tests that tell a pattern from chance. None assumes that errors are normal."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.tolerances import FALSE_ALARM

# From a median size to a standard deviation.
DEVIATION_OF_MEDIAN = 1.4826
# However quiet the rest, about this many detections jump because NMS kept a neighbour.
_LEAST_TAIL = 0.02
# Objects in one image come from the same rounded features, and can all be off by this many median errors.
_SHARED_NOISE = 8
# Rounding itself is up to three times as large for some classes and sizes as for others.
_UNEVEN = 1 / 3
_MOST_TOGETHER, _UNLIKELY = 20, 0.002


class Grouping(NamedTuple):
    """A way to split rows, such as by image or by class. `name` gives the words for one group."""

    keys: Indices
    name: Callable[[int], str]

    def take(self, rows: Array) -> "Grouping":
        return Grouping(self.keys[rows], self.name)

    def numbered(self) -> tuple[Indices, Indices, Indices]:
        """The distinct keys, each row's place among them, and how many rows each has."""
        if not len(self.keys) or self.keys.min() < 0 or self.keys.max() > len(self.keys):
            return np.unique(self.keys, return_inverse=True, return_counts=True)
        # A verdict asks a hundred times, and counting is far quicker than sorting.
        sizes = np.bincount(self.keys)
        keys = np.flatnonzero(sizes)
        return keys, (np.cumsum(sizes > 0) - 1)[self.keys], sizes[keys]


@lru_cache(4096)
def chance(count: int, total: int, rate: float) -> float:
    """The probability of `count` or more events in `total` trials. Importing SciPy's takes longer than a verdict."""
    if count <= 0 or (rate >= 1 and count <= total):
        return 1.0
    if count > total or rate <= 0:
        return 0.0
    if count < total * rate - 1:
        return 1 - chance(total - count + 1, total, 1 - rate)
    ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
    exactly = math.exp(ways + count * math.log(rate) + (total - count) * math.log1p(-rate))
    # The terms fall from here on, and after ten standard deviations they no longer count.
    counts = np.arange(count, min(total, count + 40 + 10 * math.sqrt(total * rate)))
    later = np.cumprod((total - counts) / (counts + 1) * (rate / (1 - rate)))
    return min(exactly * float(1 + later.sum()), 1.0)


def allowance(total: int, rate: float) -> int:
    """The most events in `total` trials that chance explains."""
    return bisect_left(
        range(1, total + 1), True, key=lambda count: not chance(count, total, rate) >= FALSE_ALARM
    )


def too_many(events: Array, weights: Floats, rate: float) -> bool:
    """Whether chance does not explain them. weights: the part of an independent sample that each row is."""
    return samples(weights[events]) > allowance(samples(weights), rate)


def samples(weights: Floats) -> int:
    return math.ceil(float(weights.sum()) - 1e-9)


def crowded_groups(
    events: Array, weights: Floats, grouping: Grouping, rate: float
) -> Iterator[tuple[str, int, int]]:
    """Groups with more events than chance explains, least likely first: name, events and size."""
    keys, group, sizes = grouping.numbered()
    counts = np.bincount(group[events], minlength=len(keys))
    weighed = (
        np.ceil(np.bincount(group, each) - 1e-9).astype(int).tolist() for each in (weights * events, weights)
    )
    odds = np.array([chance(*each, rate) for each in zip(*weighed, strict=True)])
    order = np.lexsort((-counts, odds))[:_MOST_TOGETHER]
    # Several unlikely groups together can be beyond chance, where none alone is.
    beyond = [
        odd < _UNLIKELY and chance(k, len(keys), odd) < FALSE_ALARM
        for k, odd in enumerate(odds[order].tolist(), 1)
    ]
    for index in order[: max(np.flatnonzero(beyond), default=-1) + 1]:
        yield grouping.name(int(keys[index])), int(counts[index]), int(sizes[index])


def stricken_groups(events: Array, weights: Floats, grouping: Grouping) -> Iterator[tuple[str, int, int]]:
    """Likewise, where chance is what the other groups show, however high that is."""
    _, group, _ = grouping.numbered()
    counts, sizes = (np.bincount(group, each) for each in (weights * events, weights))
    # Groups that have lost most would raise the rate that they are held to.
    calm = 2 * counts <= sizes
    rate = (counts[calm].sum() + 1) / (sizes[calm].sum() + 1)
    return crowded_groups(events, weights, grouping, min(rate / _UNEVEN + _LEAST_TAIL, 1))


def medians_by(values: Floats, groups: Indices) -> Floats:
    """Of each group that has values, in the groups' order."""
    order = np.lexsort((values, groups))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    ends = np.append(starts[1:], len(values))
    return np.asarray((values[order[(starts + ends - 1) // 2]] + values[order[(starts + ends) // 2]]) / 2)


def detectable_bias(values: Floats, scenes: Indices, floor: float, bar: float) -> float:
    """How far from 0 the median of values like these must be to count as a bias."""
    return max(floor, bar + max(_median_margins(medians_by(values, scenes))))


def bias(
    values: Floats, scenes: Indices, floor: float, bar: float, evident: float = math.inf
) -> float | None:
    """The median over the scenes, if it is above the floor and its confidence interval lies beyond the bar.

    evident: what no one scene's rounding can reach, so that it needs no others.
    """
    sizes = np.bincount(scenes)
    beyond = (
        2 * np.bincount(scenes, sign * values > max(floor, bar)) >= np.maximum(sizes, 1) for sign in (1, -1)
    )
    # Counting rules out most, and is far quicker than sorting.
    if not len(values) or 2 * max(map(np.count_nonzero, beyond)) < np.count_nonzero(sizes):
        return None
    # A fault is in each of a scene's values, and an outlier in a few.
    by_scene = medians_by(values, scenes)
    middle = float(np.median(by_scene))
    if not abs(middle) > max(floor, bar):
        return None
    if abs(middle) > evident and np.mean(np.sign(middle) * values > evident) > 0.75:
        return middle
    below, above = _median_margins(by_scene)
    if len(by_scene) < 3 or not (middle - below > bar or middle + above < -bar):
        return None
    # So few values can all share a sign by chance, so they must also be nearly equal.
    if 0.5 ** len(by_scene) >= FALSE_ALARM and np.ptp(by_scene) > abs(middle) * len(by_scene) / 12:
        return None
    return middle


def residual_noise(errors: Floats, along: Floats) -> float:
    """The median size of the part of the errors that is no smooth function of `along`, as a fault's mostly is."""
    steps = np.diff(errors[np.lexsort((np.abs(errors), along))])
    return float(np.median(np.abs(steps))) / math.sqrt(2) if len(steps) else 0.0


def scatter(values: Floats) -> float:
    """A standard deviation that outliers do not move."""
    return DEVIATION_OF_MEDIAN * float(np.median(np.abs(values - np.median(values)))) if len(values) else 0.0


def _median_margins(values: Floats) -> tuple[float, float]:
    """The sign test's confidence interval for the median, as distances below and above it."""
    ordered = np.sort(values)
    upper = min(allowance(len(ordered), 0.5), len(ordered) - 1)
    middle = np.median(ordered)
    return float(middle - ordered[-1 - upper]), float(ordered[upper] - middle)


def outlying_groups(
    values: Floats, units: Floats | float, floor: float, grouping: Grouping, scenes: Indices, weights: Floats
) -> Iterator[tuple[str, float]]:
    """Groups in which three in four values are above `floor`, and far above the other rows' noise.

    `units` is the scale of each row's noise, which grows with its box and image. The tail of that noise is
    taken to be as heavy as a Cauchy distribution's. Gives each group's name and median.
    """
    keys, group, sizes = grouping.numbered()
    needed = sizes - sizes // 4
    suspects = np.flatnonzero(
        (np.bincount(group[values > floor], minlength=len(keys)) >= needed) & (sizes > 2)
    )
    if not len(suspects):
        return
    scaled, order, ends = values / units, np.argsort(group, kind="stable"), sizes.cumsum()
    overall = np.median(np.abs(scaled))
    for index in suspects[sizes[suspects] < len(values)]:
        inside = order[ends[index] - sizes[index] : ends[index]]
        level = np.sort(scaled[inside])[-needed[index]]
        is_small = sizes[index] < _LEAST_TAIL * len(values)
        others = overall if is_small else np.median(np.abs(scaled[group != index]))
        rate = min(max(others / level, _LEAST_TAIL), 1)
        if rate > min(len(np.unique(scenes[inside])) / _SHARED_NOISE, _UNEVEN):
            continue
        size = samples(weights[inside])
        if chance(size - size // 4, size, rate) * len(keys) < FALSE_ALARM:
            yield grouping.name(int(keys[index])), float(np.median(values[inside]))


def signed_ranks(before: Floats, after: Floats) -> float:
    """By how many deviations the second distances are the smaller, in Wilcoxon's test of their relative changes."""
    changed = before != after
    gains = (before - after)[changed] / (before + after)[changed]
    ranks = np.argsort(np.argsort(np.abs(gains))) + 1
    return float(np.sign(gains) @ ranks / np.linalg.norm(ranks)) if changed.any() else 0.0


def logit(scores: Array | float) -> Floats:
    """NaN for a number that is no probability."""
    held = np.clip(scores, 1e-7, 1 - 1e-7)
    return np.where(np.abs(held - scores) < 1e-3, np.log(held / (1 - held)), np.nan)


def stored_logit(scores: Array) -> Floats:
    """A score of 0 or 1 is no surer than a file's last digit."""
    return logit(scores.clip(1e-4, 1 - 1e-4))


def expit(logits: Array) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))
