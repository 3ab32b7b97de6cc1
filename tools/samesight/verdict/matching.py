"""Pairing two sides' boxes one to one, within each image.

SciPy takes up to a second to import. That is done where it is used, so that bad input is refused without it.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from samesight.results.types import Floats, Indices
from samesight.verdict.overlaps import Candidates, Links, nearest, overlaps_by_image

_DENSE_CELLS = 1_000_000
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
    return np.concatenate([np.lexsort(keys[:, rows]) + rows.start for rows in _runs(side.image)])


def _runs(values: Indices) -> Iterator[slice]:
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return (slice(start, end) for start, end in pairwise(edges))


def _match(first: Candidates, second: Candidates, rounds: int) -> Indices:
    """In a crowd, a box is offered only the few that are most like it. Those left over then try again."""
    crowds = []

    def in_a_crowd(own: Candidates, other: Candidates) -> Links:
        crowds.append(own.image[0])
        return nearest(own, other, _SCORE_DECAY / _OVERLAP_POWER)

    found = [np.empty((2, 0), np.int64)]
    for rows, columns, overlap in overlaps_by_image(first, second, _SAME_CLASS_IOU, in_a_crowd):
        rows, columns, weights = _weighed(first, second, rows, columns, overlap)
        for edges in _runs(first.image[rows]) if len(rows) else ():
            found += _assign(rows[edges], columns[edges], weights[edges])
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


def _assign(rows: Indices, columns: Indices, weights: Floats) -> Iterator[Indices]:
    """(2, N) parts of one image's best assignment. A large image is many small problems, not one huge one."""
    (row_ids, row), (column_ids, column) = _numbered(rows), _numbered(columns)
    height, width = len(row_ids), len(column_ids)
    if height * width <= _DENSE_CELLS:
        row, column = _solve(row, column, weights, height, width)
        yield np.array([row_ids[row], column_ids[column]])
        return
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(row), bool), (row, column + height)), shape=(height + width,) * 2)
    part = csgraph.connected_components(graph, directed=False)[1][row] // 32
    order = np.argsort(part, kind="stable")
    for edges in (order[run] for run in _runs(part[order])):
        row_ids, row = np.unique(rows[edges], return_inverse=True)
        column_ids, column = np.unique(columns[edges], return_inverse=True)
        row, column = _solve(row, column, weights[edges], len(row_ids), len(column_ids))
        yield np.array([row_ids[row], column_ids[column]])


def _numbered(rows: Indices) -> tuple[Indices, Indices]:
    """As `np.unique` with its inverse, without sorting."""
    lowest = rows.min()
    places = rows - lowest
    present = np.bincount(places) > 0
    return present.nonzero()[0] + lowest, (present.cumsum() - 1)[places]


def _solve(rows: Indices, columns: Indices, weights: Floats, height: int, width: int) -> Links:
    if height * width <= _DENSE_CELLS:
        from scipy.optimize import linear_sum_assignment

        table = np.zeros((height, width))
        table[rows, columns] = weights
        rows, columns = linear_sum_assignment(table, maximize=True)
        real = table[rows, columns] > 0
    else:
        from scipy.sparse import coo_array, csgraph

        # This solver pairs every row, so each gets a column of its own that stands for no partner.
        own = np.arange(height)
        places = np.array([np.append(rows, own), np.append(columns, own + width)], np.int32)
        costs = coo_array((np.append(2 - weights, np.full(height, 2)), tuple(places)))
        rows, columns = csgraph.min_weight_full_bipartite_matching(costs.tocsr())
        real = columns < width
    return rows[real], columns[real]
