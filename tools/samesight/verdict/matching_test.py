from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.errors import SamesightError
from samesight.testing.scenes import overlap
from samesight.verdict import matching
from samesight.verdict.matching import Candidates, match, overlaps


def side(rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Candidates(
        np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]), table[:, 4], table[:, 5].astype(int)
    )


def sides(most):
    place, length = st.integers(0, 12), st.integers(0, 20)
    row = st.tuples(place, place, length, length, st.sampled_from([0.1, 0.5, 0.55, 0.9]), st.integers(0, 1))
    return st.lists(row, max_size=most).map(side)


def worth(first, second, row, column):
    shared, scores = (
        overlap(first.boxes[row], second.boxes[column]),
        (first.scores[row], second.scores[column]),
    )
    closeness = shared**4 * np.exp(-3 * abs(scores[0] - scores[1]))
    if first.classes[row] == second.classes[column]:
        return closeness if shared >= 0.3 else 0
    return 0.05 * closeness if shared >= 0.5 and min(scores) >= max(scores) / 2 else 0


def described(first, second):
    def values(found, row):
        return (*found.boxes[row], found.scores[row], found.classes[row])

    return sorted(
        (values(first, row), values(second, column))
        for row, column in zip(*match(first, second), strict=True)
    )


@given(sides(12), sides(12), st.sampled_from([0.1, 0.5, 1.0]))
def test_overlaps_are_those_of_every_pair(first, second, least):
    rows, columns, values = overlaps(first.boxes, second.boxes, least)
    every = {(i, j): overlap(a, b) for i, a in enumerate(first.boxes) for j, b in enumerate(second.boxes)}
    expected = {pair: value for pair, value in every.items() if value >= least}
    assert dict(zip(zip(rows, columns, strict=True), values, strict=True)) == pytest.approx(expected)


@given(sides(4), sides(4))
def test_no_assignment_is_better(first, second):
    rows, columns = match(first, second)
    assert len(set(rows)) == len(set(columns)) == len(rows)
    best = max(
        sum(
            worth(first, second, row, column)
            for row, column in enumerate(order)
            if column < len(second.boxes)
        )
        for order in permutations(range(4), len(first.boxes))
    )
    assert sum(worth(first, second, *pair) for pair in zip(rows, columns, strict=True)) == pytest.approx(best)


@given(sides(10), sides(10), st.randoms())
def test_row_order_has_no_say(first, second, random):
    def shuffled(found):
        order = random.sample(range(len(found.boxes)), len(found.boxes))
        return Candidates(*(column[order] for column in found))

    assert described(first, second) == described(shuffled(first), shuffled(second))


def test_a_close_pair_is_not_broken_up_to_make_two_loose_ones():
    first, second = (
        side([(0, 0, 10, 10, 0.9, 0), (4, 0, 10, 10, 0.9, 0)]),
        side([(0, 0, 10, 10, 0.9, 0), (-4, 0, 10, 10, 0.9, 0)]),
    )
    assert [rows.tolist() for rows in match(first, second)] == [[0], [0]]


def test_a_crowd_is_matched_in_parts():
    random = np.random.default_rng(0)
    corners = random.uniform(0, 4000, (5000, 2))
    first = Candidates(np.hstack([corners, corners + 30]), random.random(5000), np.zeros(5000, int))
    order = random.permutation(5000)
    rows, columns = match(first, Candidates(first.boxes[order] + 0.01, first.scores[order], first.classes))
    assert len(rows) == 5000
    assert (order[columns] == rows).all()


def test_a_heap_of_boxes_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(matching, "MAX_OVERLAPS", 99)
    heap = side([(0, 0, 10, 10, 0.9, 0)] * 10)
    with pytest.raises(SamesightError, match="Apply NMS"):
        match(heap, heap)
