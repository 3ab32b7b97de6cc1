"""The best few of a model's scores."""

import math

import numpy as np

from edgetpu.errors import ArgumentError
from samesight.plugin import Array


def best_places(scores: Array, threshold: float, top_k: int) -> list[int]:
    """Of the scores that reach the threshold, best first. Of equal scores the earlier comes first."""
    if top_k <= 0:
        raise ArgumentError(f"top_k is {top_k}. Give 1 or more.")
    if math.isnan(threshold):
        raise ArgumentError("threshold is NaN. Give a number.")
    places = np.flatnonzero(scores >= threshold)
    best: list[int] = places[np.argsort(-scores[places], kind="stable")[:top_k]].tolist()
    return best
