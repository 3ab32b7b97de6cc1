"""Arithmetic on boxes: upright ones as (..., 4) of x0 y0 x1 y1, and rotated ones as (..., 5) of cx cy w h angle.

An angle is in radians, and turns the width from the x axis towards the y axis, which on a screen is clockwise.
"""

import numpy as np

from samesight.base import registry
from samesight.base.arrays import Array

_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def are_rotated(boxes: Array) -> bool:
    return bool(boxes.shape[-1] == 5)


def sizes(boxes: Array) -> Array:
    """(..., 2) width and height."""
    return boxes[..., 2:4] if are_rotated(boxes) else np.subtract(boxes[..., 2:], boxes[..., :2])


def centres(boxes: Array) -> Array:
    return boxes[..., :2] if are_rotated(boxes) else np.add(boxes[..., 2:], boxes[..., :2]) / 2


def from_centres(boxes: Array) -> Array:
    """Corners from centre x, centre y, width, height."""
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], axis=-1)


def points(boxes: Array) -> Array:
    """(N, K, 2): the two corners that give an upright box, or all four of a rotated one."""
    if not are_rotated(boxes):
        return boxes.reshape(-1, 2, 2)
    u, v = np.moveaxis(_CORNERS * boxes[:, None, 2:4], 2, 0)
    cos, sin = np.cos(boxes[:, 4:]), np.sin(boxes[:, 4:])
    return np.asarray(boxes[:, None, :2] + np.stack([u * cos - v * sin, u * sin + v * cos], 2))


def bounds(boxes: Array) -> Array:
    """The upright box around each of (N, ...) boxes."""
    corners = points(boxes)
    return np.hstack([corners.min(axis=1), corners.max(axis=1)]) if are_rotated(boxes) else boxes


def as_bboxes(boxes: Array) -> Array:
    """As COCO's `bbox`: x, y, width and height, or a rotated box as it is."""
    with np.errstate(invalid="ignore"):
        return boxes if are_rotated(boxes) else np.concatenate([boxes[..., :2], sizes(boxes)], axis=-1)


def written_like(boxes: Array, others: Array) -> Array:
    """A quarter turn that swaps its sides leaves a rotated box the same. Each gets the angle nearest the other's."""
    if not are_rotated(boxes):
        return boxes
    turns = np.rint((boxes[:, 4:] - others[:, 4:]) / (np.pi / 2))
    sides = np.where(turns % 2 == 1, boxes[:, [3, 2]], boxes[:, 2:4])
    return np.hstack([boxes[:, :2], sides, boxes[:, 4:] - turns * (np.pi / 2)])


def iou(first: Array, second: Array) -> Array:
    """Intersection over union, with broadcasting. It is 0 for a box with no area."""
    if are_rotated(first):
        return np.asarray(registry.load("geometry", "rotated_iou")(first, second))
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    union = _areas(first) + _areas(second) - shared
    return np.asarray(shared / np.where(shared > 0, union, 1))


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))
