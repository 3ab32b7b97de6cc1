from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.tasks.detections.judging.matching import match
from samesight.tasks.detections.judging.overlaps import Candidates, overlaps, overlaps_by_image
from samesight.testing.scenes import overlap


def side(rows):
    table = np.array(rows, float).reshape(-1, 6)
    boxes = np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]])
    return Candidates(boxes, table[:, 4], table[:, 5].astype(int), np.zeros(len(table), int))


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


@given(st.lists(st.tuples(sides(6), sides(6)), min_size=1, max_size=4))
def test_images_are_matched_together_as_each_is_alone(images):
    numbered = [[own._replace(image=own.image + 2 * n) for own in pair] for n, pair in enumerate(images)]
    first, second = (
        Candidates(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*numbered, strict=True)
    )
    assert described(first, second) == sorted(pair for image in images for pair in described(*image))


def crowd(count, reach, seed=0):
    random = np.random.default_rng(seed)
    corners, sizes = random.uniform(0, reach, (count, 2)), random.uniform(20, 40, (count, 2))
    return side(np.column_stack([corners, sizes, random.random(count), random.integers(0, 2, count)]))


@pytest.mark.parametrize("reach", [4000, 300, 10, 0])
def test_each_of_a_crowd_finds_its_own(reach):
    first, order = crowd(3000, reach), np.random.default_rng(1).permutation(3000)
    rows, columns = match(first, first.take(order)._replace(boxes=first.boxes[order] + 0.001))
    assert len(rows) == 3000
    assert (order[columns] == rows).all()


def test_copies_of_one_box_are_all_paired():
    heap = side([(0, 0, 10, 10, 0.9, 0)] * 1500)
    assert [len(set(rows)) for rows in match(heap, heap)] == [1500, 1500]


def test_a_large_image_has_the_overlaps_of_every_pair():
    first, second = crowd(1200, 400), crowd(1200, 400, seed=1)
    [(rows, columns, _)] = overlaps_by_image(first, second, 0.3, None)
    every = overlaps(first.boxes, second.boxes, 0.3)
    assert sorted(zip(rows, columns, strict=True)) == sorted(zip(*every[:2], strict=True))
