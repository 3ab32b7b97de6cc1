"""Reading rotated boxes whose angles are in degrees, as Detectron2 writes them."""

from dataclasses import replace

import numpy as np

from samesight.core.results import Result, Results
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.result import Detections

# No convention in radians goes past a full turn, though a stray box may.
_LEAST_SHARE_PAST_A_TURN = 0.1
_NOTE = "The angles on both sides are too large for radians, so they were read as degrees, anticlockwise."


def in_radians(reference: Results, candidate: Results) -> tuple[Results, Results]:
    """Degrees on one side alone are a fault, and stay as they are."""
    if _has_degrees(reference) and _has_degrees(candidate):
        return replace(_converted(reference), notes=[*reference.notes, _NOTE]), _converted(candidate)
    return reference, candidate


def _has_degrees(results: Results) -> bool:
    every = (found.boxes for found in results.by_image.values() if isinstance(found, Detections))
    angles = [boxes[:, 4] for boxes in every if are_rotated(boxes)]
    return bool(angles and np.mean(np.abs(np.concatenate(angles)) > 2 * np.pi) >= _LEAST_SHARE_PAST_A_TURN)


def _converted(results: Results) -> Results:
    def one(found: Result) -> Result:
        if not (isinstance(found, Detections) and are_rotated(found.boxes)):
            return found
        return Detections(found.boxes * [1, 1, 1, 1, -np.pi / 180], found.scores, found.classes, found.masks)

    return replace(results, by_image={key: one(found) for key, found in results.by_image.items()})
