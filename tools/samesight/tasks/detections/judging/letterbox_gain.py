"""A letterbox is undone with a gain for each axis, or with one for both. They differ as its short side was rounded."""

import numpy as np

from samesight.base.arrays import Floats
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.judging.pairing import Pairs

_INPUT_SIDES = np.arange(160, 1281, 32)
_MOST_LEFT, _MOST_PAIRS = 0.5, 2000


def gain_difference(pairs: Pairs, shapes: Floats) -> int:
    """The input's side for which that is most of the pairs' difference, with its sign; else 0.

    shapes: each image's size, or NaN.
    """
    known = np.flatnonzero(~np.isnan(shapes[pairs.image, 0]) & pairs.comparable)
    if are_rotated(pairs.boxes[0]) or not len(known):
        return 0
    rows = known[:: len(known) // _MOST_PAIRS + 1]
    first, second = (own[rows] for own in pairs.boxes)
    errors = second - first
    left: dict[int, float] = {}
    for side in _INPUT_SIDES.tolist():
        offsets = _offsets((first + second) / 2, shapes[pairs.image[rows]], side)
        # No more than a pixel of each counts, so that NMS's jumps have no say.
        left |= {sign * side: np.minimum(np.abs(errors - sign * offsets), 1).sum() for sign in (1, -1)}
    best = min(left, key=left.__getitem__)
    return best if left[best] < _MOST_LEFT * np.minimum(np.abs(errors), 1).sum() else 0


def with_one_convention(pairs: Pairs, shapes: Floats, difference: int) -> tuple[Floats, Floats]:
    """The pairs' boxes without it."""
    first, second = pairs.boxes
    if not difference:
        return first, second
    half = np.sign(difference) * _offsets((first + second) / 2, shapes[pairs.image], abs(difference)) / 2
    return first + half, second - half


def _offsets(boxes: Floats, shapes: Floats, side: int) -> Floats:
    exact = shapes * side / shapes.max(axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(boxes * np.tile(np.maximum(exact.round(), 1) / exact - 1, 2)))
