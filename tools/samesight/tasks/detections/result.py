"""What a detector found in one image."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Array, Floats, Indices, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result
from samesight.tasks.detections.masks import Mask, as_masks
from samesight.tasks.detections.pose.points import boxes_around, with_scores

RECORDED_FROM = 0.05
"""The score from which a run keeps a detection: those below the verdict's threshold explain those above."""


class Detections(Result):
    """What a detector found in one image.

    boxes: (N, 4) x0 y0 x1 y1, in the original image's pixels; or for rotated boxes (N, 5) cx cy w h and a clockwise
    angle in radians. scores: (N,). classes: (N,) integers.
    masks: one for each box, as (height, width) arrays that are inside above 0.5, or as COCO segmentations.
    keypoints: (N, K, 3) x, y and score; or (N, K, 2), whose scores are taken for 1.
    boxless: whether the objects came with keypoints alone, so that the boxes only serve to pair them.
    """

    kind = "detections"
    __slots__ = ("boxes", "boxless", "classes", "keypoints", "masks", "scores")

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike,
        masks: Sequence[Any] | Array | None = None,
        keypoints: ArrayLike | None = None,
        boxless: bool = False,
    ) -> None:
        with explained("boxes, scores and classes must be numbers"):
            corners = as_array(boxes, np.float64)
            self.boxes: Floats = corners if corners.size else corners.reshape(0, 4)
            self.scores: Floats = as_array(scores, np.float64)
            labels = as_array(classes, np.float64)
        if not ((labels == labels.round()) & (np.abs(labels) < 2**53)).all():
            raise SamesightError("classes must be whole numbers. Check the order: boxes, scores, classes.")
        self.classes: Indices = labels.astype(np.int64)
        self.masks: list[Mask | None] | None = None
        if masks is not None:
            with explained("masks must be arrays or COCO segmentations"):
                self.masks = as_masks([as_array(mask) if hasattr(mask, "shape") else mask for mask in masks])
        count = self.scores.size
        shapes = (self.boxes.shape, self.scores.shape, self.classes.shape)
        if shapes not in [((count, width), (count,), (count,)) for width in (4, 5)]:
            raise SamesightError(
                f"boxes, scores and classes must be (N, 4), (N,) and (N,), or rotated boxes (N, 5), not {shapes}."
            )
        if self.masks is not None and len(self.masks) != count:
            raise SamesightError(f"{count} boxes came with {len(self.masks)} masks. Give one for each.")
        self.keypoints: Floats | None = None if keypoints is None else _as_keypoints(keypoints, count)
        self.boxless = boxless

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Detections(boxes={self.boxes!r}, scores={self.scores!r}, classes={self.classes!r})"


def _as_keypoints(keypoints: ArrayLike, count: int) -> Floats:
    with explained("keypoints must be numbers"):
        points = as_array(keypoints, np.float64)
    points = points.reshape(0, 0, 3) if points.shape == (0,) else points
    if points.ndim != 3 or len(points) != count or points.shape[2] not in (2, 3):
        raise SamesightError(f"{count} boxes came with keypoints of {points.shape}. Give (N, K, 3).")
    return with_scores(points)


def has_keypoints(found: Detections) -> bool:
    return found.keypoints is not None and bool(found.keypoints.size)


def without_boxes(found: Detections) -> Detections:
    if found.keypoints is None or not has_keypoints(found):
        return found
    return edited(found, boxes=boxes_around(found.keypoints), boxless=True)


def edited(found: Detections, **fields: Any) -> Detections:
    """A copy, made without checking every mask again."""
    changed = copy.copy(found)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


def taken(found: Detections, rows: Array) -> Detections:
    rows = np.arange(len(found))[rows]
    return edited(
        found,
        boxes=found.boxes[rows],
        scores=found.scores[rows],
        classes=found.classes[rows],
        masks=found.masks and [found.masks[row] for row in rows],
        keypoints=None if found.keypoints is None else found.keypoints[rows],
    )
