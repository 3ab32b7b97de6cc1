"""Both sides' detections over a whole set of images: paired, and with each pair's differences measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.statistics import logit
from samesight.core.tolerances import Tolerances
from samesight.tasks.detections.boxes import are_rotated, bounds, centres, points, sizes, written_like
from samesight.tasks.detections.judging.mask_changes import MaskChange, mask_changes
from samesight.tasks.detections.judging.matching import match
from samesight.tasks.detections.judging.overlaps import Candidates
from samesight.tasks.detections.result import Detections

# Beyond this, a value is an overflow in all but name, and its square would be one.
_LARGEST = 1e30


class Side:
    """One side's detections in all images, as flat arrays."""

    def __init__(self, images: Sequence[Detections], with_masks: bool, box_width: int) -> None:
        self.boxes: Floats = np.concatenate([found.boxes.reshape(-1, box_width) for found in images])
        self.scores: Floats = np.concatenate([found.scores for found in images])
        self.classes: Indices = np.concatenate([found.classes for found in images])
        self.masks = [
            mask for found in images for mask in (with_masks and found.masks) or [None] * len(found)
        ]
        self.counts: Indices = np.array([len(found) for found in images])
        self.starts: Indices = np.cumsum(self.counts) - self.counts
        self.image: Indices = np.repeat(np.arange(len(images)), self.counts)
        self.finite: Array = (np.abs(self.boxes) < _LARGEST).all(axis=1) & (np.abs(self.scores) < _LARGEST)

    def take(self, rows: Array) -> Candidates:
        return Candidates(self.boxes[rows], self.scores[rows], self.classes[rows], self.image[rows])

    @cached_property
    def has_masks(self) -> bool:
        return any(mask is not None for mask in self.masks)


@dataclass(frozen=True)
class Rules:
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
        return np.asarray(
            (np.abs(first - second) <= self.tolerances.score * part)
            | (np.abs(logit(first) - logit(second)) <= self.tolerances.logit * part)
        )


class Pairs:
    """The pairs in which at least one side reaches the minimum score, and the detections left alone."""

    def __init__(self, reference: Side, candidate: Side, rules: Rules) -> None:
        self.sides = (reference, candidate)
        self.paired = paired = self._match(rules)
        self.alone = [
            np.setdiff1d(np.flatnonzero(side.finite & (side.scores >= rules.min_score)), rows, True)
            for side, rows in zip(self.sides, paired, strict=True)
        ]
        counted = np.maximum(reference.scores[paired[0]], candidate.scores[paired[1]]) >= rules.min_score
        first, second = self.rows = paired[:, counted]
        self.image = reference.image[first]
        self.boxes = (reference.boxes[first], written_like(candidate.boxes[second], reference.boxes[first]))
        self.scores = (reference.scores[first], candidate.scores[second])
        self.classes = (reference.classes[first], candidate.classes[second])
        self.slack = rules.box_slack(self.boxes[0])
        moves = np.abs(points(self.boxes[1]) - points(self.boxes[0]))
        self.box_move: Floats = moves.max(axis=(1, 2))
        self.box_error: Floats = (moves / self.slack[:, None]).max(axis=(1, 2))
        if reference.has_masks and candidate.has_masks:
            own = [reference.masks[row] for row in first], [candidate.masks[row] for row in second]
            changes = mask_changes(*own, rules.tolerances)
        else:
            changes = np.full((len(first), len(MaskChange._fields)), np.nan)
        self.mask_error, self.mask_iou, self.mask_growth = changes.T[:3]
        self.mask_shift = changes[:, 3:]

    @cached_property
    def shift(self) -> Floats:
        return centres(self.boxes[1]) - centres(self.boxes[0])

    @cached_property
    def growth(self) -> Floats:
        return sizes(self.boxes[1]) - sizes(self.boxes[0])

    def _match(self, rules: Rules) -> Indices:
        rows = [np.flatnonzero(side.finite) for side in self.sides]
        finite = (side.take(own) for side, own in zip(self.sides, rows, strict=True))
        first, second = match(*(side._replace(boxes=rules.widened(side.boxes)) for side in finite))
        return np.stack([rows[0][first], rows[1][second]])
