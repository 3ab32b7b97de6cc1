"""A shift of each image's own, in boxes that were then clipped at its border. The clipped edges look like a scale."""

from collections.abc import Iterator

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import Fix, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.causes.matches import ranked
from samesight.tasks.detections.result import Detections, edited

_LAST_DIGIT, _SAME_SCORE = 1e-3, 0.02
_LEAST_SHIFT = 3
# An edge follows its image's shift if it is off by less than this part of the usual one.
_CLOSE = 0.05
_LEAST_FOLLOWING, _FEWEST_WITNESSES = 0.9, 12
_MOST_ROWS = 20


def propose(pairs: Pairs) -> Iterator[Fix]:
    if any(are_rotated(found.boxes) for pair in pairs.values() for found in pair):
        return
    shifts, errors, spoiled = dict[ImageId, Floats](), list[float](), 0
    for key, (first, second) in pairs.items():
        own, other = _paired(first, second)
        clipped = _at_border(second)[other]
        moves = np.where(_at_border(first)[own] | clipped, np.nan, second.boxes[other] - first.boxes[own])
        along = [axis[np.isfinite(axis)] for axis in moves.reshape(-1, 2).T]
        shifts[key] = np.array([np.median(axis) if len(axis) else 0.0 for axis in along])
        for index, (axis, shift) in enumerate(zip(along, shifts[key], strict=True)):
            if abs(shift) > _LEAST_SHIFT:
                # One edge of each is spent on the shift itself.
                errors += np.sort(np.abs(axis - shift))[1:].tolist()
                spoiled += int(clipped[:, index::2].sum())
    every = np.array(list(shifts.values())).reshape(-1, 2)
    moved = every[np.abs(every).max(axis=1) > _LEAST_SHIFT]
    if len(errors) < _FEWEST_WITNESSES or not spoiled or np.ptp(moved, axis=0).max() < _LEAST_SHIFT:
        return
    if np.mean(np.less(errors, _CLOSE * np.median(np.abs(moved).max(axis=1)))) < _LEAST_FOLLOWING:
        return

    def change(key: ImageId, pair: Pair) -> Pair:
        shift = shifts[key]
        (low, high), (other_low, other_high) = map(_borders, pairs[key])
        shown = (
            np.tile(np.maximum(low, other_low - shift), 2),
            np.tile(np.minimum(high, other_high - shift), 2),
        )
        first, second = pair[0].boxes, pair[1].boxes - np.tile(shift, 2)
        return edited(pair[0], boxes=first.clip(*shown)), edited(pair[1], boxes=second.clip(*shown))

    text = (
        "The candidate's boxes are shifted by another amount in each image and clipped at its border, "
        "as by padding that was not taken off."
    )
    yield Fix("box_shift", text, change, {"frame": "each_image"}, tight=True)


def _paired(first: Detections, second: Detections) -> tuple[Array, Array]:
    """By class and score, since the boxes are elsewhere. Only rows that have one such partner."""
    own, other = ranked(first)[:_MOST_ROWS], ranked(second)[:_MOST_ROWS]
    alike = (first.classes[own, None] == second.classes[other]) & (
        np.abs(first.scores[own, None] - second.scores[other]) < _SAME_SCORE
    )
    rows, columns = np.nonzero(alike & (alike.sum(axis=0) == 1) & (alike.sum(axis=1, keepdims=True) == 1))
    return own[rows], other[columns]


def _borders(found: Detections) -> tuple[Floats, Floats]:
    """Where boxes were clipped, in x and y: at 0, and at a farthest edge that is a whole number. Else infinite."""
    boxes = found.boxes[ranked(found)]
    low, high = boxes[:, :2].min(axis=0, initial=1), boxes[:, 2:].max(axis=0, initial=0.5)
    return np.where(low == 0, 0, -np.inf), np.where(np.abs(high - high.round()) < _LAST_DIGIT, high, np.inf)


def _at_border(found: Detections) -> Array:
    low, high = (np.tile(each, 2) for each in _borders(found))
    return np.asarray((found.boxes <= low) | (found.boxes > high - _LAST_DIGIT))
