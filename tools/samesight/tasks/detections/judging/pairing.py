"""Both sides' detections in a block of images: paired, and with each pair's differences measured."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.statistics import logit
from samesight.core.tolerances import MOST_SCORE_CHANGE, Tolerances
from samesight.tasks.detections.boxes import are_rotated, bounds, centres, points, sizes, written_like
from samesight.tasks.detections.judging.mask_changes import MaskChange, mask_changes
from samesight.tasks.detections.judging.matching import match
from samesight.tasks.detections.judging.overlaps import Candidates, runs
from samesight.tasks.detections.masks import Mask
from samesight.tasks.detections.result import Detections

NONE = -1
# Beyond this, a value is an overflow in all but name, and its square would be one.
_LARGEST = 1e30


def are_finite(boxes: Floats, scores: Floats) -> Array:
    return np.asarray((np.abs(boxes) < _LARGEST).all(axis=1) & (np.abs(scores) < _LARGEST))


class Side:
    """One side's detections in some images, as flat arrays. Their masks stay where they are."""

    def __init__(self, boxes: Floats, scores: Floats, classes: Indices, counts: Indices) -> None:
        """counts: the rows of each image."""
        self.boxes, self.scores, self.classes, self.counts = boxes, scores, classes, counts
        self.starts: Indices = np.cumsum(counts) - counts
        self.image: Indices = np.repeat(np.arange(len(counts)), counts)
        self.finite = are_finite(boxes, scores)

    @classmethod
    def of(cls, images: Sequence[Detections], box_width: int) -> "Side":
        return cls(
            np.concatenate([found.boxes.reshape(-1, box_width) for found in images]),
            np.concatenate([found.scores for found in images]),
            np.concatenate([found.classes for found in images]),
            np.array([len(found) for found in images]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Side"]) -> "Side":
        columns = zip(*((part.boxes, part.scores, part.classes, part.counts) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, rows: Array) -> Candidates:
        return Candidates(self.boxes[rows], self.scores[rows], self.classes[rows], self.image[rows])


class Rules(NamedTuple):
    """The tolerances, applied to arrays of detections."""

    tolerances: Tolerances
    min_score: float
    pixel: float
    """The length of a pixel in the boxes' units: 1, unless they are fractions of the image."""

    def box_slack(self, boxes: Floats) -> Floats:
        """(N, 2): how far each box's edges may move in x and in y."""
        boxes = bounds(boxes)
        reach = np.maximum(np.abs(boxes[:, :2]), np.abs(boxes[:, 2:]))
        return np.asarray(
            self.tolerances.box_pixels * self.pixel
            + self.tolerances.box_of_size * np.abs(sizes(boxes))
            + self.tolerances.box_of_coordinate * reach
        )

    def widened(self, boxes: Floats) -> Floats:
        """Boxes grown by their slack, so that rounding cannot end the overlap of tiny or flat ones."""
        slack = self.box_slack(boxes)
        if are_rotated(boxes):
            return np.hstack(
                [boxes[:, :2], np.abs(sizes(boxes)) + slack.sum(axis=1, keepdims=True), boxes[:, 4:]]
            )
        low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
        return np.hstack([low - slack, high + slack])

    def scores_close(self, first: Array | float, second: Array | float, part: float = 1.0) -> Array:
        change = np.abs(first - second)
        in_the_logit = np.abs(logit(first) - logit(second)) <= self.tolerances.logit * part
        return np.asarray(
            (change <= self.tolerances.score * part) | in_the_logit & (change <= MOST_SCORE_CHANGE * part)
        )


class Pairs:
    """The pairs in which at least one side reaches the minimum score, and the detections left alone."""

    def __init__(self, sides: tuple[Side, Side], paired: Indices, places: Indices, min_score: float) -> None:
        """paired: (2, N) rows, in the reference's order. places: of the images, in the whole set."""
        reference, candidate = self.sides = sides
        self.paired, self.places = paired, places
        self.alone = [
            np.flatnonzero(self._lacks_partner(index) & side.finite & (side.scores >= min_score))
            for index, side in enumerate(sides)
        ]
        self.counted = np.maximum(reference.scores[paired[0]], candidate.scores[paired[1]]) >= min_score
        first, second = self.rows = paired[:, self.counted]
        self.image = reference.image[first]
        self.boxes = (reference.boxes[first], written_like(candidate.boxes[second], reference.boxes[first]))
        self.scores = (reference.scores[first], candidate.scores[second])
        self.classes = (reference.classes[first], candidate.classes[second])
        self._keep_mask_changes(np.broadcast_to(np.nan, (len(first), len(MaskChange._fields))))
        self.oks: Floats = np.broadcast_to(np.nan, len(first))
        self.keypoints_differ: Array = np.broadcast_to(False, len(first))
        self.boxless = False
        self.metric = "AP"
        """The name of the AP for which `similarity`, unless it is NaN, takes the place of the boxes' IoU."""

    def ignore_boxes(self) -> None:
        """For those that only stand for keypoints."""
        self.boxes, self.boxless = (self.middle, self.middle), True

    def measure_masks(self, images: Iterable[tuple[Detections, Detections]], tolerances: Tolerances) -> None:
        self._keep_mask_changes(mask_changes(self._masks(images), tolerances))
        self.metric = "mask AP"

    @cached_property
    def middle(self) -> Floats:
        """The box between the two sides', so that no measure depends on which is the reference."""
        return np.asarray((self.boxes[0] + self.boxes[1]) / 2)

    @cached_property
    def moves(self) -> Floats:
        """(N, 2): the furthest that a corner went in x and in y."""
        return np.asarray(np.abs(points(self.boxes[1]) - points(self.boxes[0])).max(axis=1))

    @cached_property
    def box_move(self) -> Floats:
        return np.asarray(self.moves.max(axis=1))

    @cached_property
    def shift(self) -> Floats:
        return centres(self.boxes[1]) - centres(self.boxes[0])

    @cached_property
    def growth(self) -> Floats:
        return sizes(self.boxes[1]) - sizes(self.boxes[0])

    @cached_property
    def comparable(self) -> Array:
        return np.asarray(self.classes[0] == self.classes[1])

    def box_error(self, rules: Rules) -> Floats:
        """In tolerances."""
        return np.asarray((self.moves / rules.box_slack(self.middle)).max(axis=1))

    def errors(self, rows: Indices | slice) -> Floats:
        """(4, N): of box, score, mask and keypoints. The last two are NaN where there are none."""
        changes = self.scores[1][rows] - self.scores[0][rows]
        return np.array([self.box_move[rows], changes, 1 - self.mask_iou[rows], 1 - self.oks[rows]])

    def unpaired(self, index: int, lowest: Floats) -> Array:
        """Whether each of that side's rows lacks a partner, though the other side's scores reach under it."""
        return np.asarray(self._lacks_partner(index) & (self.sides[index].scores > lowest[1 - index]))

    def _lacks_partner(self, index: int) -> Array:
        lacks = np.ones(len(self.sides[index].scores), bool)
        lacks[self.paired[index]] = False
        return lacks

    def _keep_mask_changes(self, changes: Floats) -> None:
        self.mask_error, self.mask_iou, self.similarity, self.mask_growth = changes.T[:4]
        self.mask_shift = changes[:, 4:]

    def _masks(self, images: Iterable[tuple[Detections, Detections]]) -> Iterator[tuple[Mask | None, ...]]:
        places = {int(self.image[own.start]): own for own in runs(self.image)} if len(self.image) else {}
        for image, pair in enumerate(images):
            rows = self.rows[:, places.get(image, slice(0))] - [[side.starts[image]] for side in self.sides]
            for own in rows.T.tolist():
                yield tuple(
                    found.masks[row] if found.masks else None for found, row in zip(pair, own, strict=True)
                )


def matched(sides: Sequence[Side], pixel: float) -> Indices:
    """(2, N): the rows that are paired."""
    rules, rows = Rules(Tolerances(), 0, pixel), [np.flatnonzero(side.finite) for side in sides]
    finite = (side.take(own) for side, own in zip(sides, rows, strict=True))
    first, second = match(*(side._replace(boxes=rules.widened(side.boxes)) for side in finite))
    return np.stack([rows[0][first], rows[1][second]])
