"""Arithmetic on upright boxes, as (..., 4) arrays of x0 y0 x1 y1."""

import numpy as np

from samesight.results.types import Array


def sizes(boxes: Array) -> Array:
    """(..., 2) width and height."""
    return np.subtract(boxes[..., 2:], boxes[..., :2])


def centres(boxes: Array) -> Array:
    return np.add(boxes[..., 2:], boxes[..., :2]) / 2


def from_centres(boxes: Array) -> Array:
    """Corners from centre x, centre y, width, height."""
    return np.concatenate([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], axis=-1)


def iou(first: Array, second: Array) -> Array:
    """Intersection over union, with broadcasting. It is 0 for a box with no area."""
    width = np.minimum(first[..., 2], second[..., 2]) - np.maximum(first[..., 0], second[..., 0])
    height = np.minimum(first[..., 3], second[..., 3]) - np.maximum(first[..., 1], second[..., 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    union = sizes(first).prod(axis=-1) + sizes(second).prod(axis=-1) - shared
    return np.asarray(shared / np.where(shared > 0, union, 1))
