"""Detections paired by their boxes, for when their classes, scores, angles or masks cannot be trusted."""

from collections.abc import Callable

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.fixes import Pairs
from samesight.tasks.detections.boxes import are_rotated, from_centres, iou
from samesight.tasks.detections.judging.assignment import assign
from samesight.tasks.detections.result import Detections

_LEAST_IOU = 0.5
# The best of an image are enough to fit a fault, and every pair of them is measured.
MOST_ROWS = 1000
_LARGEST = 1e12


def upright(found: Detections) -> Floats:
    """(N, 4) corners. A rotated box becomes a square of its area, which no convention for angles changes."""
    if not are_rotated(found.boxes):
        return found.boxes
    side = np.sqrt(np.abs(found.boxes[:, 2:3] * found.boxes[:, 3:4]))
    return from_centres(np.hstack([found.boxes[:, :2], side, side]))


def finite(found: Detections) -> Indices:
    return np.flatnonzero((np.abs(found.boxes) < _LARGEST).all(axis=1) & (np.abs(found.scores) < _LARGEST))


def ranked(found: Detections) -> Indices:
    """The finite rows, best first."""
    rows = finite(found)
    return rows[np.argsort(-found.scores[rows], kind="stable")][:MOST_ROWS]


def pair_rows(
    reference: Detections, candidate: Detections, boxes: Floats | None = None, same_class: bool = False
) -> Indices:
    """(2, N) rows of each side. `boxes` stands in for the candidate's. Class and score only break ties."""
    first, second = ranked(reference), ranked(candidate)
    boxes = upright(candidate) if boxes is None else boxes
    overlap = iou(upright(reference)[first, None], boxes[None, second])
    rows, columns = np.nonzero(overlap >= _LEAST_IOU)
    alike = reference.classes[first[rows]] == candidate.classes[second[columns]]
    gap = np.minimum(np.abs(reference.scores[first[rows]] - candidate.scores[second[columns]]), 1)
    weights = overlap[rows, columns] ** 8 * (1 + 0.05 * alike) * (1 - 0.2 * gap)
    allowed = alike | (not same_class)
    rows, columns = assign(rows[allowed], columns[allowed], weights[allowed])
    return np.stack([first[rows], second[columns]])


class Matches:
    """The paired detections of all images. Each column is (2, N, ...), with the reference first."""

    def __init__(self, pairs: Pairs, same_class: bool = False) -> None:
        self.pairs = pairs
        self.rows = {key: pair_rows(*pair, same_class=same_class) for key, pair in pairs.items()}
        self.scores = self.column(lambda found: found.scores)
        self.classes = self.column(lambda found: found.classes)

    def __len__(self) -> int:
        return int(self.scores.shape[1])

    def column(self, values: Callable[[Detections], Array]) -> Array:
        parts = [
            np.stack([values(found)[own] for found, own in zip(self.pairs[key], rows, strict=True)])
            for key, rows in self.rows.items()
            if rows.size
        ]
        return np.concatenate(parts, axis=1) if parts else np.empty((2, 0))
