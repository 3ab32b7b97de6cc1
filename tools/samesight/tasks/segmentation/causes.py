"""Faults in segmentation maps: first in where their pixels lie, and then in their class ids."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core import class_ids
from samesight.core.fixes import Case, Causes, Fix, Gauge, Pair, Pairs, applied
from samesight.core.pixels import resized
from samesight.tasks.segmentation.geometry_causes import arrangement, interpolation, shift
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import run_starts

_POINTS = 24


class _MapGauge(Gauge):
    def gap_across(self, pair: Pair) -> float:
        first, second = pair
        return self.gap((first, SegmentationMap(resized(second.classes, first.classes.shape))))


class MapCauses(Causes):
    def gauge(self, case: Case) -> Gauge:
        return _MapGauge()

    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        fixes: list[Fix] = []
        for fit in (arrangement, interpolation, shift, _class_ids):
            found = list(fit(pairs))
            fixes, pairs = fixes + found, applied(found, pairs)
        yield fixes

    def certain(self, pairs: Pairs) -> list[Fix]:
        return [fix for fix in arrangement(pairs) if fix.tight] or list(interpolation(pairs))

    def image_size(self, result: SegmentationMap) -> tuple[int, int]:
        return result.classes.shape[1], result.classes.shape[0]


def _class_ids(pairs: Pairs) -> Iterator[Fix]:
    points = [
        np.stack([resized(side.classes, (_POINTS, _POINTS)).ravel() for side in pair]).astype(np.int64)
        for pair in pairs.values()
    ]

    def relabel(result: Any, ids: Callable[[Array], Array]) -> SegmentationMap:
        starts = run_starts(result.classes)
        runs = SegmentationMap([ids(result.classes.ravel()[starts].astype(np.int64)).clip(-1, 2**31 - 1)])
        classes = np.repeat(runs.classes[0], np.diff(starts, append=result.classes.size))
        return SegmentationMap(classes.reshape(result.classes.shape), result.near_ties, result.grid)

    first, second = np.hstack(points)

    def keeps_borders(fix: Fix) -> bool:
        """A table that merges most objects with the background makes any map like a blank one."""
        table = dict(fix.details.get("table", ()))
        known, counts = np.unique(first, return_counts=True)
        new, commonest = np.array([table.get(label, label) for label in known.tolist()]), counts.argmax()
        return bool(counts[new != new[commonest]].sum() >= (len(first) - counts[commonest]) / 2)

    return filter(keeps_borders, class_ids.fit(first, second, relabel))
