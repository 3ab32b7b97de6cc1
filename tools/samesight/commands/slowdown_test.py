import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.commands.slowdown import REPEATS, seconds_per_image, weigh_speed

STEADY = 0.1 * np.array([1.0, 1.01, 0.99, 1.02, 0.98, 1.005, 0.995])
SHAKY = 0.1 * np.array([1.0, 1.3, 0.8, 1.5, 0.7, 1.2, 0.9])
TIMES = st.lists(st.integers(100, 100_000), min_size=REPEATS, max_size=REPEATS, unique=True).map(np.array)


@pytest.mark.parametrize(
    ("times", "factor", "accepted", "slower"),
    [
        (STEADY, 1.0, 0, False),
        (STEADY, 0.5, 5, False),
        (STEADY, 1.06, 5, False),
        (STEADY, 1.06, 0, True),
        (STEADY, 1.15, 5, True),
        (STEADY, 1.15, 20, False),
        (SHAKY, 1.15, 5, False),
        (SHAKY, 3.0, 5, True),
    ],
)
def test_a_slow_down_counts_beyond_the_noise_and_what_is_accepted(times, factor, accepted, slower):
    speed = weigh_speed("r", times, times * factor, accepted)
    assert (speed.slower, "SLOWER" in str(speed)) == (slower, slower)
    assert speed.change == pytest.approx(factor - 1, abs=1e-9)


def test_a_stalled_process_neither_fails_a_runner_nor_excuses_it():
    stalled = STEADY * [20, 1, 1, 1, 1, 1, 1]
    assert not weigh_speed("r", STEADY, stalled, 0).slower
    assert weigh_speed("r", stalled, STEADY * 1.2, 5).slower
    assert weigh_speed("r", STEADY, stalled * 1.2, 5).slower


@pytest.mark.parametrize(("spread", "factor"), [(0.02, 1.15), (0.1, 1.5)])
def test_error_rates_on_simulated_times(spread, factor):
    pairs = np.random.default_rng(0).lognormal(0, spread, (200, 2, REPEATS))
    assert sum(weigh_speed("r", before, now, 5).slower for before, now in pairs) <= 1
    assert sum(weigh_speed("r", before, now * factor, 5).slower for before, now in pairs) >= 190


@given(TIMES, TIMES, st.sampled_from([1e-6, 1e-3]))
def test_the_unit_does_not_matter_and_only_one_side_can_be_slower(first, second, unit):
    forth, back = weigh_speed("r", first, second, 0), weigh_speed("r", second * unit, first * unit, 0)
    assert forth.noise == pytest.approx(back.noise)
    assert forth.noise > 0
    assert not (forth.slower and back.slower)


def test_a_large_image_counts_and_a_stalled_run_does_not():
    assert seconds_per_image([1, 1, 10, 1, 99, 10, 1, 1, 10], images=3) == 4
