"""Pairing two sides' boxes one to one, within each image."""

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.tasks.detections.judging.assignment import assign
from samesight.tasks.detections.judging.overlaps import Candidates, Links, nearest, overlaps_by_image, runs

_SAME_CLASS_IOU = 0.3
_OTHER_CLASS_IOU = 0.5
# Steep in the overlap, so that one close pair is never broken up to make two loose ones.
_OVERLAP_POWER, _SCORE_DECAY = 4, 3
_CROWD_ROUNDS = 3


def match(reference: Candidates, candidate: Candidates) -> Links:
    """The rows of each side that the best assignment pairs. Row order has no say in it."""
    orders = [_by_value(side) for side in (reference, candidate)]
    rows, columns = _match(reference.take(orders[0]), candidate.take(orders[1]), _CROWD_ROUNDS)
    return orders[0][rows], orders[1][columns]


def _by_value(side: Candidates) -> Indices:
    keys = np.vstack([side.boxes.T, side.classes, side.scores])
    return np.concatenate([np.lexsort(keys[:, rows]) + rows.start for rows in runs(side.image)])


def _match(first: Candidates, second: Candidates, rounds: int) -> Indices:
    """In a crowd, a box is offered only the few that are most like it. Those left over then try again."""
    crowds = []

    def in_a_crowd(own: Candidates, other: Candidates) -> Links:
        crowds.append(own.image[0])
        return nearest(own, other, _SCORE_DECAY / _OVERLAP_POWER)

    found = [np.empty((2, 0), np.int64)]
    for rows, columns, overlap in overlaps_by_image(first, second, _SAME_CLASS_IOU, in_a_crowd):
        found.append(np.array(assign(*_weighed(first, second, rows, columns, overlap))))
    paired = np.hstack(found)
    if not crowds or rounds == 1:
        return paired
    left = [
        np.setdiff1d(np.flatnonzero(np.isin(side.image, crowds)), own)
        for side, own in zip((first, second), paired, strict=True)
    ]
    rows, columns = _match(first.take(left[0]), second.take(left[1]), rounds - 1)
    paired = np.hstack([paired, [left[0][rows], left[1][columns]]])
    return paired[:, np.argsort(paired[0])]


def _weighed(
    first: Candidates, second: Candidates, rows: Indices, columns: Indices, overlap: Floats
) -> tuple[Indices, Indices, Floats]:
    """The pairs that may be made, and what each is worth."""
    same_class = first.classes[rows] == second.classes[columns]
    scores = first.scores[rows], second.scores[columns]
    lower, higher = np.minimum(*scores), np.maximum(*scores)
    allowed = np.flatnonzero(same_class | ((overlap >= _OTHER_CLASS_IOU) & (lower >= higher / 2)))
    closeness = np.exp(-_SCORE_DECAY * np.minimum(higher - lower, 1)[allowed])
    weights = overlap[allowed] ** _OVERLAP_POWER * closeness * np.where(same_class[allowed], 1, 0.05)
    return rows[allowed], columns[allowed], weights
