"""Scores from logits, and the rows that are worth keeping."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array, Indices
from samesight.base.errors import SamesightError
from samesight.tasks.detections.result import RECORDED_FROM

# In pixels, some anchor or detection lies beyond this. As a fraction of the input, none does.
LARGEST_FRACTION = 4


def softmax(logits: Array) -> Array:
    shifted = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return np.asarray(shifted / shifted.sum(axis=-1, keepdims=True))


def sigmoid(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits.astype(np.float64))))


def best_first(scores: Array, most: int | None = None) -> Indices:
    """The rows that score enough to be recorded, with those that are NaN before them."""
    rows = np.flatnonzero(~(scores < RECORDED_FROM))
    return rows[np.argsort(-np.nan_to_num(scores[rows], nan=np.inf), kind="stable")][:most]


def class_ids(labels: Array) -> Array:
    """An overflow leaves no class. The row's box or score still shows it."""
    return np.nan_to_num(labels, posinf=0, neginf=0)


def check_label_count(classes: int, labels: Mapping[int, str]) -> None:
    """A title, or a background that the model lacks, would shift every name by one."""
    if len(labels) == classes + 1 > 2 and 0 in labels and classes in labels:
        raise SamesightError(
            f"the model has {classes} classes, and the labels name {len(labels)}. "
            f"If the first, {labels[0]!r:.40}, is a title or a background, delete it."
        )


def are_scores(values: Array) -> Array:
    """For each column, whether it stays from 0 to 1. A quantised output may end some steps past that."""
    return np.asarray(~((values < -0.05) | (values > 1.15)).any(axis=0))


def follow(columns: Array, leader: Array) -> Array:
    """For each column, whether it rises with the leader, as a box's right edge does with its left."""
    columns, leader = (values - values.mean(axis=0, dtype=np.float64) for values in (columns, leader))
    return np.asarray(leader @ columns > 0.7 * np.linalg.norm(leader) * np.linalg.norm(columns, axis=0))


def are_corners(boxes: Array) -> bool:
    """Whether these (N, 4) anchors' boxes are corners, and not sizes or offsets."""
    boxes = np.nan_to_num(boxes, posinf=0, neginf=0)
    in_order = np.mean((boxes[:, 2:] > boxes[:, :2]).all(axis=1)) > 0.95
    return bool(in_order and follow(boxes[:, 2:3], boxes[:, 0]).all())


def are_fractions(positions: Array) -> bool:
    """Of the input's size, and not pixels."""
    return bool(np.abs(positions).max(where=np.isfinite(positions), initial=0) < LARGEST_FRACTION)
