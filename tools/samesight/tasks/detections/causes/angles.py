"""Faults in the angles of rotated boxes: their unit, their direction and where they start."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Fix, on_side
from samesight.core.ids import ImageId
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.causes.matches import Matches
from samesight.tasks.detections.result import Detections, edited

_DEGREE = np.pi / 180
# Of the boxes that a way must fit. Where most are upright, only the rest show the direction.
_SHARES = (0.5, 0.85)
# What each side's angles are multiplied by.
_UNITS = {
    (1.0, 1.0): "",
    (1.0, _DEGREE): "The candidate's angles are in degrees, and the reference's in radians.",
    (_DEGREE, 1.0): "The candidate's angles are in radians, and the reference's in degrees.",
    (1.0, 1 / _DEGREE): "The candidate's angles were turned from degrees into radians once too often.",
}


def propose(matches: Matches) -> Iterator[Fix]:
    boxes = matches.column(lambda found: found.boxes)
    if len(matches) < 3 or not are_rotated(boxes):
        return
    # A box that is written with its sides exchanged has a quarter turn to make up for that.
    upended = (boxes[..., 2] < boxes[..., 3]) * np.pi / 2

    def loss(way: tuple[tuple[float, float], int, float], share: float) -> float:
        units, sign, start = way
        turn = (
            (boxes[1, :, 4] * units[1] * sign + start) - boxes[0, :, 4] * units[0] + upended[1] - upended[0]
        )
        return float(np.quantile(np.abs(np.sin(turn)), share)) + 1e-4

    ways = list(product(_UNITS, (1, -1), (0.0, np.pi / 2)))
    for share in _SHARES:
        losses = [loss(way, share) for way in ways]
        if losses[best := int(np.argmin(np.round(losses, 4)))] <= TIGHT * losses[0]:
            break
    else:
        return
    units, sign, start = ways[best]
    if _UNITS[units]:
        side = REFERENCE if units[0] != 1 else CANDIDATE
        yield _turned("angle_unit", _UNITS[units], side, units[side], 0)
    if sign < 0:
        yield _turned("angle_direction", "The candidate's angles turn the other way.", CANDIDATE, -1, 0)
    if start:
        text = "The candidate's boxes are a quarter turn off, as when width and height are exchanged."
        yield _turned("angle_offset", text, CANDIDATE, 1, start)


def _turned(name: str, text: str, side: int, factor: float, start: float) -> Fix:
    def change(_: ImageId, found: Detections) -> Detections:
        boxes: Floats = found.boxes.copy()
        boxes[:, 4:] = boxes[:, 4:] * factor + start
        return edited(found, boxes=boxes)

    return Fix(name, text, on_side(side, change), tight=True)
