import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from samesight.tasks.detections.judging import assignment
from samesight.tasks.detections.judging.assignment import assign

WEIGHTS = st.sampled_from([0, 0, 0.25, 0.5, 1]) | st.floats(1e-4, 1)


def assert_best(table):
    """0 forbids a pair. The rows and columns are not numbered from 0, and come in no order."""
    allowed = np.random.default_rng(0).permutation(np.argwhere(table)).T
    rows, columns = assign(3 * allowed[0] + 5, 2 * allowed[1] + 7, table[tuple(allowed)])
    chosen = table[(rows - 5) // 3, (columns - 7) // 2]
    assert rows.tolist() == sorted(set(rows.tolist()))
    assert len(set(columns.tolist())) == len(columns)
    assert chosen.all()
    assert chosen.sum() == pytest.approx(table[linear_sum_assignment(table, maximize=True)].sum(), abs=1e-9)


def contested(seed, height, width, share):
    """All rows like the same columns, so that paths are long."""
    random = np.random.default_rng(seed)
    table = random.random(width) * random.uniform(0.8, 1, (height, width))
    return table * (random.random(table.shape) < share)


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=9),
        elements=WEIGHTS,
        fill=st.nothing(),
    )
)
def test_no_assignment_is_better(table):
    assert_best(table)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 60), st.sampled_from([0.03, 0.1, 1]))
def test_nor_where_all_want_the_same(seed, height, width, share):
    assert_best(contested(seed, height, width, share))


@pytest.mark.parametrize("dense_cells", [10, 10**6])
@pytest.mark.parametrize("share", [0.004, 0.05])
def test_nor_with_scipys_solvers(monkeypatch, dense_cells, share):
    monkeypatch.setattr(assignment, "_STEPS", -(10**9))
    monkeypatch.setattr(assignment, "_DENSE_CELLS", dense_cells)
    assert_best(contested(0, 200, 180, share))


def test_a_long_contest_goes_to_scipy(monkeypatch):
    solved, solve = [], assignment._solve
    monkeypatch.setattr(assignment, "_solve", lambda *problem: solved.append(1) or solve(*problem))
    assert_best(contested(0, 30, 30, 1))
    assert not solved
    assert_best(contested(0, 400, 400, 1))
    assert solved
