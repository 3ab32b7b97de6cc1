"""A letterbox is undone with a gain for each axis, or with one for both. They differ as its short side was rounded."""

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.judging.pairing import Pairs

_INPUT_SIDES = np.arange(160, 1281, 32)
_MOST_LEFT, _MOST_PAIRS = 0.5, 2000


def with_one_convention(pairs: Pairs, shapes: Floats) -> tuple[Floats, Floats]:
    """The pairs' boxes, without that difference if it is most of theirs. shapes: each image's size, or NaN."""
    first, second = pairs.boxes
    shape = np.tile(shapes[pairs.image], 2)
    known = np.flatnonzero(~np.isnan(shape[:, 0]) & pairs.comparable)
    if are_rotated(first) or not len(known):
        return first, second
    middle, rows = (first + second) / 2, known[:: len(known) // _MOST_PAIRS + 1]

    def offsets(side: int, rows: Indices | slice) -> Floats:
        exact = shape[rows] * side / shape[rows].max(axis=1, keepdims=True)
        return np.asarray(np.nan_to_num(middle[rows] * (np.maximum(exact.round(), 1) / exact - 1)))

    errors = (second - first)[rows]
    # No more than a pixel of each counts, so that NMS's jumps have no say.
    left = {
        (side, sign): np.minimum(np.abs(errors - sign * offsets(side, rows)), 1).sum()
        for side in _INPUT_SIDES.tolist()
        for sign in (1, -1)
    }
    side, sign = min(left, key=left.__getitem__)
    if not left[side, sign] < _MOST_LEFT * np.minimum(np.abs(errors), 1).sum():
        return first, second
    half = sign * offsets(side, slice(None)) / 2
    return first + half, second - half
