"""The outcome of each detection: it agrees, it differs for a harmless cause that the data shows, or it differs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.tolerances import MOST_SCORE_CHANGE, NEIGHBOUR_IOU, NMS_THRESHOLDS, USUAL
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.judging.overlaps import Candidates, nearest, overlaps_by_image
from samesight.tasks.detections.judging.pairing import NONE, Pairs, Rules, Side
from samesight.tasks.detections.judging.suppression import Suppression
from samesight.tasks.detections.judging.survey import Survey

HARMLESS = ("threshold", "nms_tie", "nms_overlap", "top_k", "class_tie", "clipped")
_HARMFUL = (
    "missing",
    "extra",
    "other_class",
    "moved",
    "other_score",
    "other_mask",
    "other_keypoints",
    "not_finite",
)
DIFFERENCES = ("", *HARMLESS, *_HARMFUL)
"""The first is for where the sides agree."""
CODES = {name: np.int8(place) for place, name in enumerate(DIFFERENCES)}


@dataclass(frozen=True)
class Outcomes:
    """One row for each detection that counts. The pairs come first, in their order."""

    difference: Array
    """One of `CODES`."""
    rows: Indices
    """(2, N): the row on each side, or NONE."""
    image: Indices
    label: Indices
    score: Floats
    """The higher of the two sides'."""
    boxes: Floats


def among(codes: Array, differences: Sequence[str]) -> Array:
    found = np.zeros(len(codes), bool)
    for name in differences:
        found |= codes == CODES[name]
    return found


def decide(pairs: Pairs, rules: Rules, thresholds: "Thresholds", clipped: Array) -> Array:
    """The differences of `outcomes_of`."""
    parts = [_of_pairs(pairs, rules, clipped)]
    for index, (side, other) in enumerate((pairs.sides, pairs.sides[::-1])):
        parts.append(thresholds.explain(side, pairs.alone[index], other, ("missing", "extra")[index]))
        parts.append(np.full(np.count_nonzero(~side.finite), CODES["not_finite"]))
    return np.concatenate(parts)


def outcomes_of(pairs: Pairs, differences: Array) -> Outcomes:
    parts: list[tuple[Array, ...]] = [
        (pairs.rows.T, pairs.image, pairs.classes[0], np.maximum(*pairs.scores), pairs.middle)
    ]
    for index, side in enumerate(pairs.sides):
        own = np.concatenate([pairs.alone[index], np.flatnonzero(~side.finite)])
        rows = np.full((len(own), 2), NONE)
        rows[:, index] = own
        parts.append((rows, side.image[own], side.classes[own], side.scores[own], side.boxes[own]))
    rows, image, label, score, boxes = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Outcomes(differences, rows.T, image, label, score, boxes)


def _of_pairs(pairs: Pairs, rules: Rules, clipped: Array) -> Array:
    other_class = pairs.classes[0] != pairs.classes[1]
    moved = pairs.box_error(rules) > 1
    close = rules.scores_close(*pairs.scores)
    higher, lower = np.maximum(*pairs.scores), np.minimum(*pairs.scores)
    # Two classes share one box's probability, so they can only be tied at a half or less.
    could_tie = (higher <= 0.5) | rules.scores_close(higher, 0.5)
    fell = (lower < rules.min_score) & (higher - lower > MOST_SCORE_CHANGE)
    in_order = {
        "class_tie": other_class & close & could_tie & ~moved,
        "other_class": other_class,
        "missing": fell & (lower == pairs.scores[1]),
        "extra": fell,
        "nms_tie": moved & close & (iou(*pairs.boxes) >= NEIGHBOUR_IOU),
        "moved": moved,
        "clipped": ~close & clipped,
        "other_score": ~close,
        "other_mask": pairs.mask_error > 1,
        "other_keypoints": pairs.keypoints_differ,
        "threshold": lower < rules.min_score,
    }
    return np.select(list(in_order.values()), [CODES[name] for name in in_order], CODES[""])


class Thresholds:
    """The score threshold, NMS threshold and top-k of the model, as far as its results show them."""

    def __init__(self, survey: Survey, sample: Pairs, rules: Rules, suppression: Suppression) -> None:
        self._survey, self._sides = survey, sample.sides
        self._rules, self._suppression = rules, suppression

    def explain(self, side: Side, rows: Indices, other: Side, otherwise: str) -> Array:
        """Which threshold, if any, took each of these detections from the other side."""
        scores = side.scores[rows]
        differences = np.full(len(rows), CODES[otherwise])
        if not len(rows):
            return differences
        rivals = other.take(other.finite)
        for suppressed in self._suppressed(side.take(rows), rivals):
            differences[suppressed] = CODES["nms_overlap"]
        if self._top_k:
            images = side.image[rows]
            full = np.bincount(rivals.image, minlength=len(other.counts)) == self._top_k
            last = np.full(len(other.counts), np.inf)
            np.minimum.at(last, rivals.image, rivals.scores)
            differences[full[images] & self._rules.scores_close(scores, last[images], USUAL)] = CODES["top_k"]
        # With no partner to show that the score only just crossed, allow no more than the usual noise.
        differences[self._rules.scores_close(scores, self._least_score, USUAL)] = CODES["threshold"]
        return differences

    def _suppressed(self, alone: Candidates, rivals: Candidates) -> Iterator[Indices]:
        margin = self._rules.tolerances.overlap

        def alike(own: Indices, rival: Indices) -> Array:
            return np.asarray(alone.classes[own] == rivals.classes[rival])

        least = NMS_THRESHOLDS[0] - margin
        for own, rival, overlap in overlaps_by_image(alone, rivals, least, nearest, alike):
            mine, theirs = alone.scores[own], rivals.scores[rival]
            able = np.flatnonzero((theirs >= mine) | self._rules.scores_close(mine, theirs))
            # The test is cheap, and finding the threshold is not.
            if len(able):
                yield own[able[overlap[able] >= self._suppression.threshold - margin]]

    @cached_property
    def _top_k(self) -> int | None:
        """A count that neither side exceeds, and that is round or that several images reach."""
        counts = self._survey.counts
        most = int(counts[0].max())
        if most < 2 or most != counts[1].max():
            return None
        reached = np.count_nonzero(counts == most, axis=1).min()
        return most if most % 5 == 0 or reached > 1 else None

    @cached_property
    def _least_score(self) -> float:
        """The minimum score, or a higher round one at which both files evidently stop."""
        scores = [side.scores[side.finite] for side in self._sides]
        if min(map(len, scores)) < 10:
            return self._rules.min_score
        lowest = self._survey.lowest
        threshold = min(np.floor(lowest.min() * 20 + 1e-6) / 20, 0.95)
        shown = threshold > self._rules.min_score and self._rules.scores_close(lowest, threshold).all()
        # Where most scores are near the lowest, they were not cut there.
        spread = not self._rules.scores_close(np.median(np.concatenate(scores)), threshold, USUAL)
        return threshold if shown and spread else self._rules.min_score
