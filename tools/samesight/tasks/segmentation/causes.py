"""Faults in segmentation maps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core import class_ids
from samesight.core.fixes import Case, Causes, Fix, Gauge, Pair, Pairs, applied
from samesight.core.pixels import TURNS, resized, shift_words, shifted
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import borders_along, run_starts

_MOST_LEFT = 0.6
_MAPS, _MOST_SHIFT, _POINTS = 6, 8, 24


class _MapGauge(Gauge):
    def gap_across(self, pair: Pair) -> float:
        first, second = pair
        return self.gap((first, SegmentationMap(resized(second.classes, first.classes.shape))))


class MapCauses(Causes):
    def gauge(self, case: Case) -> Gauge:
        return _MapGauge()

    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        yield _fixes(pairs)

    def image_size(self, result: SegmentationMap) -> tuple[int, int]:
        return result.classes.shape[1], result.classes.shape[0]


def _fixes(pairs: Pairs) -> list[Fix]:
    fixes = list(_map_geometry(pairs))
    points = [
        np.stack([resized(side.classes, (_POINTS, _POINTS)).ravel() for side in pair]).astype(np.int64)
        for pair in applied(fixes, pairs).values()
    ]

    def relabel(result: SegmentationMap, ids: Callable[[Array], Array]) -> SegmentationMap:
        starts = run_starts(result.classes)
        runs = SegmentationMap([ids(result.classes.ravel()[starts].astype(np.int64)).clip(-1, 2**31 - 1)])
        classes = np.repeat(runs.classes[0], np.diff(starts, append=result.classes.size))
        return SegmentationMap(classes.reshape(result.classes.shape), result.near_ties)

    first, second = np.hstack(points)

    def keeps_borders(fix: Fix) -> bool:
        """A table that merges most objects with the background makes any map like a blank one."""
        table = dict(fix.details.get("table", ()))
        known, counts = np.unique(first, return_counts=True)
        new, commonest = np.array([table.get(label, label) for label in known.tolist()]), counts.argmax()
        return bool(counts[new != new[commonest]].sum() >= (len(first) - counts[commonest]) / 2)

    return [*fixes, *filter(keeps_borders, class_ids.fit(first, second, relabel))]


def _map_geometry(pairs: Pairs) -> Iterator[Fix]:
    """By where the borders are, which other class ids do not change."""
    sample = [(first.classes, second.classes) for first, second in list(pairs.values())[:_MAPS]]

    def loss(warp: Callable[[Array], Array]) -> float:
        changed = np.intp(0)
        for first, second in sample:
            second = resized(warp(second), first.shape)
            for axis in (0, 1):
                changed += np.count_nonzero(borders_along(first, axis) ^ borders_along(second, axis))
        return float(changed)

    shift = _best_shift(sample)
    warps = [("mask_flip", words, turn) for words, turn in TURNS.items()]
    if any(shift):
        warps.append(("mask_shift", shift_words(-np.array(shift, float)), partial(shifted, shift=shift)))
    losses = [loss(warp) for _, _, warp in warps]
    name, words, warp = warps[np.argmin(losses)]
    if min(losses) < _MOST_LEFT * loss(lambda x: x):

        def change(_: Any, pair: tuple[Any, Any]) -> tuple[Any, Any]:
            return pair[0], SegmentationMap(resized(warp(pair[1].classes), pair[0].classes.shape))

        yield Fix(name, f"The candidate's maps are {words}.", change)


def _best_shift(sample: list[tuple[Array, Array]]) -> tuple[int, int]:
    """The one that puts a border of the second map on most of the first's. Only those places are looked at."""
    crossings = []
    for first, second in sample:
        rows, columns = (
            resized(np.arange(own)[:, None], (other, 1))[:, 0]
            for own, other in zip(second.shape, first.shape, strict=True)
        )
        for axis in (0, 1):
            borders = borders_along(first, axis)
            ys, xs = np.unravel_index(np.flatnonzero(borders), borders.shape)
            crossings.append(
                (second, rows[np.stack([ys, ys + 1 - axis])], columns[np.stack([xs, xs + axis])])
            )

    def hits(across: int, down: int) -> int:
        sides = (
            second[(ys - down).clip(0, len(second) - 1), (xs - across).clip(0, second.shape[1] - 1)]
            for second, ys, xs in crossings
        )
        return sum(int(np.count_nonzero(here != beyond)) for here, beyond in sides)

    steps = sorted(range(-_MOST_SHIFT, _MOST_SHIFT + 1), key=abs)
    across = max(steps, key=lambda step: hits(step, 0))
    return across, max(steps, key=lambda step: hits(across, step))
