from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from samesight.core.statistics import (
    Grouping,
    allowance,
    bias,
    chance,
    crowded_groups,
    detectable_bias,
    expit,
    medians_by,
    residual_noise,
    scatter,
)
from samesight.core.tolerances import FALSE_ALARM


def tail(count, total, rate):
    return sum(comb(total, k) * rate**k * (1 - rate) ** (total - k) for k in range(count, total + 1))


@given(st.integers(0, 60), st.floats(0, 1))
def test_the_allowance_is_the_last_count_that_chance_explains(total, rate):
    most = allowance(total, rate)
    assert chance(most, total, rate) == pytest.approx(tail(most, total, rate))
    assert tail(most, total, rate) >= FALSE_ALARM * 0.999
    assert tail(most + 1, total, rate) < FALSE_ALARM * 1.001


@given(st.integers(0, 10**7) | st.integers(0, 300), st.floats(0, 1), st.floats(-12, 12))
def test_chance_is_the_binomial_tail(total, rate, deviations):
    count = int(np.clip(total * rate + deviations * (1 + np.sqrt(total * rate * (1 - rate))), 1, total + 1))
    expected = special.betainc(count, total - count + 1, rate) if count <= total else 0
    assert chance(count, total, rate) == pytest.approx(expected, rel=1e-6, abs=1e-200)


def test_expit_holds_at_both_ends():
    logits = np.array([-np.inf, -1e4, -40, -1, 0, 3, 40, 1e4, np.inf])
    assert expit(logits) == pytest.approx(special.expit(logits), rel=1e-12, abs=0)


@pytest.mark.parametrize("count", [3, 5, 13, 100])
def test_heavy_tailed_noise_is_no_bias(count):
    draws = np.random.default_rng(0).standard_cauchy((500, count))
    assert sum(bias(values, np.arange(count), 0, 0.5 * scatter(values)) is not None for values in draws) <= 5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bias_is_found_from_the_size_that_is_stated(sign):
    values = np.random.default_rng(0).standard_t(3, 101)
    values -= np.median(values)
    least = detectable_bias(values, scenes := np.arange(101), 0.2, 0.5)
    assert bias(values + sign * 1.01 * least, scenes, 0.2, 0.5) == pytest.approx(sign * 1.01 * least)
    assert bias(values + sign * 0.5 * least, scenes, 0.2, 0.5) is None


def test_events_that_crowd_into_one_group_are_named():
    grouping = Grouping(np.arange(200) // 10, "group {}".format)
    assert list(crowded_groups(np.arange(200) // 8 == 5, np.ones(200), grouping, 0.04)) == [
        ("group 4", 8, 10)
    ]
    assert not list(crowded_groups(np.arange(200) % 25 == 0, np.ones(200), grouping, 0.04))


@given(st.lists(st.integers(-2, 12) | st.just(2**52), max_size=30))
def test_groups_are_numbered_as_by_sorting(keys):
    keys = np.array(keys, np.int64)
    for some in (keys, np.abs(keys) % 7):
        expected = np.unique(some, return_inverse=True, return_counts=True)
        assert all(map(np.array_equal, Grouping(some, str).numbered(), expected))


def test_many_values_of_one_scene_are_one_sample():
    values = 1 + np.random.default_rng(0).normal(0, 0.5, 200)
    assert bias(values, np.arange(200), 0.2, 0.25) == pytest.approx(1, abs=0.1)
    assert bias(values, np.zeros(200, int), 0.2, 0.25) is None


@given(st.lists(st.tuples(st.floats(-9, 9), st.integers(0, 4)), min_size=1))
def test_medians_are_those_of_each_group(rows):
    values, groups = map(np.array, zip(*rows, strict=True))
    assert medians_by(values, groups) == pytest.approx(
        [np.median(values[groups == x]) for x in np.unique(groups)]
    )


def test_a_smooth_error_adds_nothing_to_the_residual_noise():
    along, noise = np.random.default_rng(0).normal(0, 1, (2, 2000))
    assert residual_noise(0.1 * noise + 3 * along, along) == pytest.approx(0.0675, rel=0.1)
