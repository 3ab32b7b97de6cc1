"""Arithmetic on keypoints, as (..., K, 3) of x, y and score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.tasks.detections.pose.skeletons import skeleton_of

SURE = 0.3
"""The score from which pose models' own demos draw a point."""
# Beyond this, a value is an overflow in all but name.
_LARGEST = 1e15
# An object's area over its box's, as MMPose takes it for OKS where no mask gives one.
_AREA_OF_A_BOX = 0.53
# An object is taken to be this wide for its length, however its points line up.
_THINNEST = 0.25
# Points that fill a box evenly have this many standard deviations from its centre to its edge.
_REACH = 3**0.5


def with_scores(points: Floats) -> Floats:
    return points if points.shape[-1] == 3 else np.concatenate([points, np.ones_like(points[..., :1])], -1)


def are_finite(points: Floats) -> Array:
    return np.asarray((np.abs(points) < _LARGEST).all(axis=-1))


def are_placed(points: Floats) -> Array:
    """COCO's labels and Ultralytics put a point that they do not see at (0, 0)."""
    return np.asarray(are_finite(points) & points[..., :2].any(axis=-1))


def padded(points: Floats, count: int) -> Floats:
    """(N, count, 3), with points that are not placed after its own."""
    lacking = count - points.shape[1]
    return np.pad(points, ((0, 0), (0, lacking), (0, 0))) if lacking else points


def spans(points: Floats) -> Floats:
    """(..., 2): the width and height of the placed points."""
    places, placed = points[..., :2], are_placed(points)[..., None]
    low, high = places.min(-2, where=placed, initial=np.inf), places.max(-2, where=placed, initial=-np.inf)
    return np.asarray((high - low).clip(0))


def object_sizes(sides: Floats) -> Floats:
    """OKS's scale, which is the root of the object's area, from (..., 2) widths and heights."""
    sides = np.abs(sides)
    longest = sides.max(axis=-1)
    return np.asarray(np.sqrt(_AREA_OF_A_BOX * longest * np.maximum(sides.min(axis=-1), _THINNEST * longest)))


def moments(points: Floats) -> tuple[Floats, Floats]:
    """The mean and standard deviation of x and y, each (..., 1, 2), with each point counted by its score."""
    placed = are_placed(points)[..., None]
    weights = np.where(placed, points[..., 2:].clip(0.01, 1) ** 2, 0)
    weights /= np.maximum(weights.sum(axis=-2, keepdims=True), 1e-30)
    places = np.where(placed, points[..., :2], 0)
    mean = (weights * places).sum(axis=-2, keepdims=True)
    return mean, np.sqrt((weights * (places - mean) ** 2).sum(axis=-2, keepdims=True))


def boxes_around(points: Floats) -> Floats:
    """(N, 4) corners, for objects that have none. Unlike their bounds, these hardly follow a doubtful point."""
    mean, deviation = (each[:, 0] for each in moments(points))
    reach = _REACH * np.maximum(deviation, _THINNEST * deviation.max(axis=1, keepdims=True, initial=0))
    return np.hstack([mean - reach, mean + reach])


def dissimilarity(first: Floats, second: Floats) -> Floats:
    """For each of (N, K, 3) objects, from 0 to 1. With a longer tail than OKS, it shows progress from afar."""
    if first.shape != second.shape:
        return np.ones(len(first))
    sizes = np.maximum(object_sizes((spans(first) + spans(second)) / 2), 1e-9)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        distances = np.linalg.norm(first[..., :2] - second[..., :2], axis=2) / sizes
        scores = first[..., 2].clip(0, 1), second[..., 2].clip(0, 1)
        shared = np.minimum(*scores) ** 2 / (1 + distances / (2 * skeleton_of(first.shape[1]).sigmas))
        total = (np.maximum(*scores) ** 2).sum(axis=1)
        return np.asarray(np.nan_to_num((total - shared.sum(axis=1)) / np.maximum(total, 1e-30), nan=1.0))


def shapes(sides: Sequence[Floats], least_score: float = SURE) -> list[dict[str, Any]]:
    """For the page: each side's skeleton of one object, with the points that either is sure of."""
    sure = [np.where(are_placed(own), own[:, 2], 0) >= least_score for own in sides]
    if len({len(own) for own in sides}) == 1:
        sure = [np.any(sure, axis=0) & are_placed(own) for own in sides]
    return [
        {
            "points": [
                place if shown else None
                for place, shown in zip(own[:, :2].round(4).tolist(), seen, strict=True)
            ],
            "limbs": skeleton_of(len(own)).limbs,
        }
        for own, seen in zip(sides, sure, strict=True)
    ]
