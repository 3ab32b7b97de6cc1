"""A model whose first output is class scores."""

import math
from typing import Any, NamedTuple

import numpy as np

from edgetpu.adapters.common import real_output
from edgetpu.basic.ranking import best_places
from samesight.plugin import Array

__all__ = ["Class", "get_classes", "get_classes_from_scores", "get_scores", "num_classes"]


class Class(NamedTuple):
    id: int
    score: float


def num_classes(interpreter: Any) -> int:
    return int(interpreter.get_output_details()[0]["shape"].prod())


def get_scores(interpreter: Any) -> Array:
    """Flat and dequantised."""
    return real_output(interpreter, 0).ravel()


def get_classes_from_scores(
    scores: Any, top_k: float = math.inf, score_threshold: float = -math.inf
) -> list[Class]:
    """The `top_k` best that reach the threshold, best first."""
    scores = np.asarray(scores, np.float64)
    places = best_places(scores, score_threshold, int(min(top_k, max(len(scores), 1))))
    return [Class(place, float(scores[place])) for place in places]


def get_classes(interpreter: Any, top_k: float = math.inf, score_threshold: float = -math.inf) -> list[Class]:
    return get_classes_from_scores(get_scores(interpreter), top_k, score_threshold)
