"""Reading results whose angles are in degrees, as Detectron2 writes them, or whose scores are in percent."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from samesight.core.results import Results
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.result import Detections, edited, without_boxes

# No convention in radians goes past a full turn, though a stray box may.
_LEAST_SHARE_PAST_A_TURN = 0.1
# Logits and margins seldom pass this, and a detector's best percentage does.
_LEAST_PERCENT = 10
_DEGREES = "The angles on both sides are too large for radians, so they were read as degrees, anticlockwise."
_BOXLESS = (
    "Some results have keypoints and no boxes, so objects were paired by those, and no box was compared."
)
_PERCENT = "The scores on both sides run up to 100, so they were read as percent."


def in_common_units(reference: Results, candidate: Results) -> tuple[Results, Results]:
    """Another unit on one side alone is a fault, and stays as it is. Results on the disk are our own."""
    sides = reference, candidate
    if all(isinstance(side.by_image, dict) and side.kind == Detections.kind for side in sides):
        for test, change, note in (
            (_has_degrees, _in_radians, _DEGREES),
            (_has_percent, _in_fractions, _PERCENT),
        ):
            if all(test([x for x in side.by_image.values() if isinstance(x, Detections)]) for side in sides):
                sides = _changed(sides[0], change, [note]), _changed(sides[1], change, [])
    held = (x for side in sides if isinstance(side.by_image, dict) for x in side.by_image.values())
    if any(isinstance(found, Detections) and found.boxless for found in held):
        sides = _changed(sides[0], without_boxes, [_BOXLESS]), _changed(sides[1], without_boxes, [])
    return sides


def _has_degrees(every: list[Detections]) -> bool:
    angles = [found.boxes[:, 4] for found in every if are_rotated(found.boxes)]
    return bool(angles and np.mean(np.abs(np.concatenate(angles)) > 2 * np.pi) >= _LEAST_SHARE_PAST_A_TURN)


def _has_percent(every: list[Detections]) -> bool:
    scores = np.concatenate([[np.nan], *(found.scores for found in every)])
    scores = scores[np.isfinite(scores)]
    return bool(len(scores) and scores.min() >= 0 and _LEAST_PERCENT < scores.max() <= 100)


def _in_radians(found: Detections) -> Detections:
    return (
        edited(found, boxes=found.boxes * [1, 1, 1, 1, -np.pi / 180]) if are_rotated(found.boxes) else found
    )


def _in_fractions(found: Detections) -> Detections:
    return edited(found, scores=found.scores / 100)


def _changed(results: Results, change: Callable[[Detections], Detections], notes: list[str]) -> Results:
    by_image = {key: change(x) if isinstance(x, Detections) else x for key, x in results.by_image.items()}
    return replace(results, by_image=by_image, notes=[*results.notes, *notes])
