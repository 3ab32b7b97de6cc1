"""Scores from logits, and the rows that are worth keeping."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array, Indices
from samesight.base.errors import SamesightError
from samesight.tasks.detections.result import RECORDED_FROM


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
