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
        return SegmentationMap(ids(result.classes.astype(np.int64)).clip(-1, 2**31 - 1), result.near_ties)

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
            changed += np.count_nonzero((first[1:] != first[:-1]) ^ (second[1:] != second[:-1]))
            changed += np.count_nonzero((first[:, 1:] != first[:, :-1]) ^ (second[:, 1:] != second[:, :-1]))
        return float(changed)

    steps = range(-_MOST_SHIFT, _MOST_SHIFT + 1)
    across = min(steps, key=lambda step: loss(partial(shifted, shift=(step, 0))))
    shift = across, min(steps, key=lambda step: loss(partial(shifted, shift=(across, step))))
    warps = [("mask_flip", words, turn) for words, turn in TURNS.items()]
    if any(shift):
        warps.append(("mask_shift", shift_words(-np.array(shift, float)), partial(shifted, shift=shift)))
    name, words, warp = min(warps, key=lambda each: loss(each[2]))
    if loss(warp) < _MOST_LEFT * loss(lambda x: x):

        def change(_: Any, pair: tuple[Any, Any]) -> tuple[Any, Any]:
            return pair[0], SegmentationMap(resized(warp(pair[1].classes), pair[0].classes.shape))

        yield Fix(name, f"The candidate's maps are {words}.", change)
