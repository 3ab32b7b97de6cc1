"""The one-to-one pairs of the greatest total weight, among those that are allowed.

Most boxes have one clear partner, and settling the rest takes far less time than importing SciPy's solvers, which
is over a second on a slow processor. So those get only the problems in which very many boxes want the same partners.
"""

from heapq import heappop, heappush

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.tasks.detections.judging.overlaps import Links, runs

# The steps that `_Market` may take, in all and for each allowed pair, before compiled code is quicker.
_STEPS, _STEPS_FOR_A_PAIR = 200_000, 8
_DENSE_CELLS = 1_000_000
_NOBODY = -1
# Taking out the certain pairs makes others certain, until a round leaves this share of the allowed ones.
_MOST_LEFT = 0.9


def assign(rows: Indices, columns: Indices, weights: Floats) -> Links:
    """The chosen pairs, by row. Each allowed pair is given once, with a positive weight of up to about 1."""
    order = np.lexsort((-weights, rows))
    rows, columns, weights = rows[order], columns[order], weights[order]
    chosen = [np.empty((2, 0), np.int64)]
    while len(rows):
        certain = _certain(rows, columns - columns.min(), weights)
        chosen.append(np.array([rows[certain], columns[certain]]))
        left = ~(
            np.isin(rows, rows[certain], kind="table") | np.isin(columns, columns[certain], kind="table")
        )
        rows, columns, weights = rows[left], columns[left], weights[left]
        if left.mean() > _MOST_LEFT:
            chosen.append(np.array(_contested(rows, columns, weights)))
            break
    rows, columns = np.hstack(chosen)
    order = np.argsort(rows)
    return rows[order], columns[order]


def _certain(rows: Indices, columns: Indices, weights: Floats) -> Indices:
    """The pairs that outweigh their row's and their column's next best together. Every best assignment has them."""
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    of_rows = np.append(weights[1:] * (np.diff(rows) == 0), 0)[starts]
    best, of_columns = np.zeros((2, columns.max() + 1))
    np.maximum.at(best, columns, weights)
    is_best = weights == best[columns]
    is_best &= np.bincount(columns, is_best)[columns] == 1
    np.maximum.at(of_columns, columns, weights * ~is_best)
    return np.asarray(starts[weights[starts] > of_rows + of_columns[columns[starts]]])


def _contested(rows: Indices, columns: Indices, weights: Floats) -> Links:
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    favourites = columns[starts]
    if np.bincount(favourites - favourites.min()).max() == 1:
        return rows[starts], favourites
    lowest = columns.min()
    market = _Market(starts, columns - lowest, weights)
    if not market.settle(_STEPS + _STEPS_FOR_A_PAIR * len(rows)):
        return _by_scipy(rows, columns, weights)
    partners = np.array(market.partner)
    return rows[starts][partners != _NOBODY], partners[partners != _NOBODY] + lowest


class _Market:
    """Shortest augmenting paths. A row's profit is the most that a weight less its column's price gives, or 0.

    The pairs come by row, and within it by falling weight. `starts` gives each row's first.
    """

    def __init__(self, starts: Indices, columns: Indices, weights: Floats) -> None:
        keenest_first = np.argsort(-weights[starts], kind="stable")
        taken, places = np.unique(columns[starts][keenest_first], return_index=True)
        partner, owner = np.full(len(starts), _NOBODY), np.full(columns.max() + 1, _NOBODY)
        partner[keenest_first[places]], owner[taken] = taken, keenest_first[places]
        self.partner: list[int] = partner.tolist()
        self._owner: list[int] = owner.tolist()
        self._waiting: list[int] = np.delete(keenest_first, places).tolist()
        self._profit: list[float] = weights[starts].tolist()
        self._price = [0.0] * len(owner)
        self._starts, self._columns, self._weights = (
            values.tolist() for values in (np.append(starts, len(columns)), columns, weights)
        )

    def settle(self, steps: int) -> bool:
        """Whether that many steps were enough."""
        for row in self._waiting:
            steps -= self._admit(row)
            if steps < 0:
                return False
        return True

    def _admit(self, newcomer: int) -> int:
        """Moves rows along the cheapest path to a free column, or to a row that goes without. Gives its steps."""
        starts, columns, weights = self._starts, self._columns, self._weights
        owner, profit, price = self._owner, self._profit, self._price
        reached: dict[int, float] = {}
        offers: dict[int, tuple[float, int]] = {}
        queue: list[tuple[float, int]] = []
        cheapest, end, steps = np.inf, (newcomer, _NOBODY), 0
        row, cost = newcomer, 0.0
        while cost < cheapest:
            giving_up = cost + profit[row]
            if giving_up < cheapest:
                cheapest, end = giving_up, (row, _NOBODY)
            for pair in range(starts[row], starts[row + 1]):
                loss, column = giving_up - weights[pair], columns[pair]
                if loss >= cheapest:
                    break
                steps += 1
                loss += price[column]
                if owner[column] == _NOBODY:
                    cheapest, end = loss, (row, column)
                elif column not in offers or (loss < offers[column][0] and column not in reached):
                    offers[column] = loss, row
                    heappush(queue, (loss, column))
            while queue and queue[0][1] in reached:
                heappop(queue)
            if not queue or queue[0][0] >= cheapest:
                break
            cost, column = heappop(queue)
            row, reached[column] = owner[column], cost
        profit[newcomer] -= cheapest
        for column, cost in reached.items():
            price[column] += cheapest - cost
            profit[owner[column]] -= cheapest - cost
        row, column = end
        while True:
            if column != _NOBODY:
                owner[column] = row
            self.partner[row], column = column, self.partner[row]
            if row == newcomer:
                return steps
            row = offers[column][1]


def _by_scipy(rows: Indices, columns: Indices, weights: Floats) -> Links:
    """A large problem is many small ones, which are solved a few at a time."""
    from scipy.sparse import coo_array, csgraph

    row, column = rows - rows.min(), columns - columns.min()
    column += row.max() + 1
    graph = coo_array((np.ones(len(row), bool), (row, column)), shape=(column.max() + 1,) * 2)
    part = csgraph.connected_components(graph, directed=False)[1][row] // 32
    order = np.argsort(part, kind="stable")
    found = []
    for pairs in (order[run] for run in runs(part[order])):
        row_ids, row = np.unique(rows[pairs], return_inverse=True)
        column_ids, column = np.unique(columns[pairs], return_inverse=True)
        row, column = _solve(row, column, weights[pairs], len(row_ids), len(column_ids))
        found.append(np.array([row_ids[row], column_ids[column]]))
    rows, columns = np.hstack(found)
    order = np.argsort(rows)
    return rows[order], columns[order]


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
