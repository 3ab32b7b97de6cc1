"""What two sides' kept boxes show about their NMS, from how far those boxes overlap one another."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.tolerances import NMS_THRESHOLDS, NMS_WITNESSES
from samesight.tasks.detections.judging.blocks import Blocks
from samesight.tasks.detections.judging.overlaps import overlaps_by_image, sampled
from samesight.tasks.detections.judging.pairing import Pairs, Rules, Side
from samesight.tasks.detections.judging.survey import Survey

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
    def __init__(self, sample: Pairs, rules: Rules) -> None:
        self._sample, self._rules = sample, rules

    @cached_property
    def threshold(self) -> float:
        """The lowest usual threshold that both sides' kept boxes respect; infinite where there was no NMS."""
        return max(own.threshold for own in self._neighbours)

    def faults(self, blocks: Blocks, survey: Survey, unpaired: list[Indices], noisy: bool) -> Iterator[str]:
        """One side keeps neighbours that overlap more than any that the other keeps.

        unpaired: for each side, the images that could show it.
        """
        # Large noise makes duplicates by itself, in a model that needs no NMS.
        witnesses = NMS_WITNESSES * (3 if noisy else 1)
        if all(len(np.unique(survey.scenes[images])) < witnesses for images in unpaired):
            return
        ceilings, alone, by_image = self._largest_overlaps(blocks, survey)
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            for same_class, kind in ((1, "one class"), (0, "different classes")):
                ceiling = ceilings[1 - index, same_class]
                beyond = ceiling + self._rules.tolerances.overlap
                images = len(np.unique(survey.scenes[by_image[index, same_class] > beyond]))
                if images >= witnesses and alone[index, same_class] > beyond:
                    yield (
                        f"In {images:,} images the {names[0]} keeps boxes of {kind} with an IoU above "
                        f"{ceiling:.2f}, and the {names[1]} never does, as with another NMS."
                    )

    def _largest_overlaps(self, blocks: Blocks, survey: Survey) -> tuple[Floats, Floats, Floats]:
        """By side, then as `_Neighbours.most`: of all boxes, of those that are alone, and of each image's unpaired."""
        lowest = survey.lowest
        others = blocks.of_others(
            lambda _, pairs: _largest(pairs, list(map(_neighbours_of, pairs.sides)), lowest)
        )
        ceilings, alone, by_image = zip(
            _largest(self._sample, self._neighbours, lowest), *others, strict=True
        )
        order = np.argsort(np.concatenate([self._sample.places, *blocks.others]))
        return np.max(ceilings, axis=0), np.max(alone, axis=0), np.concatenate(by_image, axis=-1)[..., order]

    @cached_property
    def _neighbours(self) -> list[_Neighbours]:
        return [_neighbours_of(side) for side in self._sample.sides]


def _largest(pairs: Pairs, neighbours: list[_Neighbours], lowest: Floats) -> tuple[Floats, Floats, Floats]:
    """`Suppression._largest_overlaps` for one block."""
    ceilings, alone, by_image = np.zeros((2, 2)), np.zeros((2, 2)), np.zeros((2, 2, len(pairs.places)))
    for index, side in enumerate(pairs.sides):
        # The other file may simply stop at a higher score.
        unpaired = pairs.unpaired(index, lowest)
        counted = pairs.alone[index][unpaired[pairs.alone[index]]]
        for kind, most in enumerate(neighbours[index].most):
            ceilings[index, kind] = most.max(initial=NMS_THRESHOLDS[0])
            alone[index, kind] = most[counted].max(initial=0)
            np.maximum.at(by_image[index, kind], side.image[unpaired], most[unpaired])
    return ceilings, alone, by_image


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
