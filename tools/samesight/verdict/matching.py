"""Pairing two lists of boxes one to one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from samesight.errors import SamesightError
from samesight.results.boxes import bounds, iou
from samesight.results.types import Array, Floats, Indices

MAX_OVERLAPS = 10_000_000
_BLOCK = 256
_DENSE_CELLS = 250_000
_SAME_CLASS_IOU = 0.3
_OTHER_CLASS_IOU = 0.5


class Candidates(NamedTuple):
    """One side's detections in one image. The boxes are finite."""

    boxes: Floats
    scores: Floats
    classes: Indices


def overlaps(first: Floats, second: Floats, least: float) -> tuple[Indices, Indices, Floats]:
    """Rows of `first` and of `second` whose IoU is at least `least` (above 0), and that IoU."""
    found: list[tuple[Array, Array, Array]] = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
    count = 0
    own, other = bounds(first), bounds(second)
    order = np.argsort(own[:, 0])
    for start in range(0, len(first), _BLOCK):
        rows = order[start : start + _BLOCK]
        near = np.flatnonzero((other[:, 2] > own[rows, 0].min()) & (other[:, 0] < own[rows, 2].max()))
        block = iou(first[rows, None], second[None, near])
        row, column = np.nonzero(block >= least)
        found.append((rows[row], near[column], block[row, column]))
        count += len(row)
        if count > MAX_OVERLAPS:
            raise SamesightError(
                f"an image is over the limit of {MAX_OVERLAPS:,} overlapping pairs of boxes. "
                "Apply NMS or a score threshold before comparing."
            )
    rows, columns, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
    return rows, columns, values


def match(reference: Candidates, candidate: Candidates) -> tuple[Indices, Indices]:
    """The rows of each side that the best assignment pairs. Row order has no say in it."""
    orders = [np.lexsort((*side.boxes.T, side.classes, side.scores)) for side in (reference, candidate)]
    first, second = (
        Candidates(side.boxes[order], side.scores[order], side.classes[order])
        for side, order in zip((reference, candidate), orders, strict=True)
    )
    rows, columns, overlap = overlaps(first.boxes, second.boxes, _SAME_CLASS_IOU)
    same_class = first.classes[rows] == second.classes[columns]
    lower, higher = np.sort([first.scores[rows], second.scores[columns]], axis=0)
    allowed = same_class | ((overlap >= _OTHER_CLASS_IOU) & (lower >= higher / 2))
    # Steep in the overlap, so that one close pair is never broken up to make two loose ones.
    weights = overlap**4 * np.exp(-3 * np.minimum(higher - lower, 1)) * np.where(same_class, 1, 0.05)
    paired = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    rows, columns, weights = rows[allowed], columns[allowed], weights[allowed]
    for edges in _independent_parts(rows, columns, len(first.boxes), len(second.boxes)):
        paired.append(_assign(rows[edges], columns[edges], weights[edges]))
    rows, columns = (np.concatenate(parts) for parts in zip(*paired, strict=True))
    return orders[0][rows], orders[1][columns]


def _independent_parts(rows: Indices, columns: Indices, height: int, width: int) -> Iterator[Indices]:
    """Sets of edges that share no box. A crowded image is many small problems, not one huge one."""
    if height * width <= _DENSE_CELLS:
        yield np.arange(len(rows))
        return
    graph = coo_array((np.ones(len(rows), bool), (rows, columns + height)), shape=(height + width,) * 2)
    part = connected_components(graph, directed=False)[1][rows] // 32
    order = np.argsort(part, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(part[order])) + 1)


def _assign(rows: Indices, columns: Indices, weights: Floats) -> tuple[Indices, Indices]:
    row_ids, row = np.unique(rows, return_inverse=True)
    column_ids, column = np.unique(columns, return_inverse=True)
    table = np.zeros((len(row_ids), len(column_ids)))
    table[row, column] = weights
    row, column = linear_sum_assignment(table, maximize=True)
    real = table[row, column] > 0
    return row_ids[row[real]], column_ids[column[real]]
