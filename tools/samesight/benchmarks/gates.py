"""The checks that people use today, as peers of the verdict. Each says whether a candidate passes."""

from itertools import chain, starmap
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result, Results
from samesight.core.task import task_of
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.result import Detections

# What people loosen it to for half precision.
_TOLERANCE = 0.01
_LEAST_IOU, _MOST_SCORE_CHANGE, _LEAST_MATCHED = 0.8, 0.1, 0.9
_MOST_CLASSES = 100


def allclose(reference: Results, candidate: Results) -> bool:
    for key, result in reference.by_image.items():
        for first, second in zip(_sorted(result), _sorted(candidate.by_image[key]), strict=True):
            if first.shape != second.shape or not np.allclose(second, first, _TOLERANCE, _TOLERANCE):
                return False
    return True


def _sorted(result: Result) -> list[Array]:
    if isinstance(result, Detections):
        rows = np.argsort(-result.scores, kind="stable")[: np.sum(result.scores >= DEFAULT_MIN_SCORE)]
        return [result.boxes[rows], result.scores[rows], np.eye(_MOST_CLASSES)[result.classes[rows]]]
    if isinstance(result, Classes):
        return [result.probabilities]
    return list(task_of(result.kind).to_arrays(result)[0].values())


def fixed_thresholds(reference: Results, candidate: Results) -> bool:
    """Each confident box has a match of its class that is near in place and score, or each top class stays."""
    pairs = [(result, candidate.by_image[key]) for key, result in reference.by_image.items()]
    return bool(np.mean([*chain.from_iterable(starmap(_matched, pairs))] or [True]) >= _LEAST_MATCHED)


def _matched(first: Result, second: Result) -> list[bool]:
    if isinstance(first, Detections) and isinstance(second, Detections):
        near: Any = iou(first.boxes[:, None], second.boxes) >= _LEAST_IOU
        near &= (first.classes[:, None] == second.classes) & (
            np.abs(first.scores[:, None] - second.scores) <= _MOST_SCORE_CHANGE
        )
        return [
            *near[first.scores >= DEFAULT_MIN_SCORE].any(axis=1),
            *near.T[second.scores >= DEFAULT_MIN_SCORE].any(axis=1),
        ]
    if isinstance(first, Classes) and isinstance(second, Classes):
        return [first.top(1)[0][0] == second.top(1)[0][0]]
    return [task_of(first.kind).distance(first, second) <= 1 - _LEAST_MATCHED]
