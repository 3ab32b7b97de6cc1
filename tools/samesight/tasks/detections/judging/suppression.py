"""What two sides' kept boxes show about their NMS, from how far those boxes overlap one another."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.tolerances import NMS_THRESHOLDS, NMS_WITNESSES
from samesight.tasks.detections.judging.overlaps import overlaps_by_image, sampled
from samesight.tasks.detections.judging.pairing import Pairs, Rules, Side

_THRESHOLDS = (*NMS_THRESHOLDS, np.inf)


class _Neighbours(NamedTuple):
    """How far one side's boxes overlap one another."""

    most: Floats
    """(2, N): each row's largest overlap with a stronger box of another class, and of its own."""
    by_threshold: Indices
    """For each of `_THRESHOLDS`, the pairs of one class that respect it and no lower one."""

    @property
    def threshold(self) -> float:
        # Clipping to the image after NMS raises a few overlaps past the threshold.
        respecting = self.by_threshold.cumsum()
        return _THRESHOLDS[np.searchsorted(respecting, 0.98 * respecting[-1])]


class Suppression:
    def __init__(self, pairs: Pairs, rules: Rules) -> None:
        self._pairs, self._rules = pairs, rules

    @cached_property
    def threshold(self) -> float:
        """The lowest usual threshold that both sides' kept boxes respect; infinite where there was no NMS."""
        return max(own.threshold for own in self._neighbours)

    def faults(self, scenes: Indices, noisy: bool) -> Iterator[str]:
        """One side keeps neighbours that overlap more than any that the other keeps. scenes: each image's."""
        # Large noise makes duplicates by itself, in a model that needs no NMS.
        witnesses = NMS_WITNESSES * (3 if noisy else 1)
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            side, other = self._pairs.sides[index], self._pairs.sides[1 - index]
            if not (len(self._pairs.alone[index]) and other.finite.any()):
                continue
            # The other file may simply stop at a higher score.
            unpaired = side.scores > other.scores[other.finite].min()
            unpaired[self._pairs.paired[index]] = False
            if len(np.unique(scenes[side.image[unpaired]])) < witnesses:
                continue
            own, theirs = self._neighbours[index], self._neighbours[1 - index]
            for same_class, kind in ((1, "one class"), (0, "different classes")):
                ceiling = theirs.most[same_class].max(initial=NMS_THRESHOLDS[0])
                beyond = own.most[same_class] > ceiling + self._rules.tolerances.overlap
                rows = np.flatnonzero(beyond & unpaired)
                images = len(np.unique(scenes[side.image[rows]]))
                if images >= witnesses and np.isin(rows, self._pairs.alone[index]).any():
                    yield (
                        f"In {images:,} images the {names[0]} keeps boxes of {kind} with an IoU above "
                        f"{ceiling:.2f}, and the {names[1]} never does, as with another NMS."
                    )

    @cached_property
    def _neighbours(self) -> list[_Neighbours]:
        return [_neighbours_of(side) for side in self._pairs.sides]


def _neighbours_of(side: Side) -> _Neighbours:
    rows = np.flatnonzero(side.finite)
    kept = side.take(rows)
    most, by_threshold = np.zeros(2 * len(side.scores)), np.zeros(len(_THRESHOLDS), np.int64)

    def stronger(one: Indices, other: Indices) -> Array:
        lead = kept.scores[one] - kept.scores[other]
        return np.asarray((lead > 0) | ((lead == 0) & (one < other)))

    for one, other, overlap in overlaps_by_image(kept, kept, NMS_THRESHOLDS[0], sampled, stronger):
        same_class = kept.classes[one] == kept.classes[other]
        np.maximum.at(most, same_class * len(side.scores) + rows[other], overlap)
        respected = np.searchsorted(np.add(NMS_THRESHOLDS, 0.01), overlap[same_class])
        by_threshold += np.bincount(respected, minlength=len(_THRESHOLDS))
    return _Neighbours(most.reshape(2, -1), by_threshold)
