from dataclasses import replace

import numpy as np
import pytest

from samesight.core.decision import decision
from samesight.core.loss import Credit, estimated


def credit(lost, at_stake=None):
    """Each image is worth 1, and loses that much of it."""
    stakes = lost if at_stake is None else np.full(len(lost), at_stake)
    return Credit("top-1", np.ones(len(lost)), 1 - lost, np.arange(len(lost)), stakes, 0, 0)


def draws(share, images, count=1000):
    random = np.random.default_rng(0)
    return [estimated(credit(0.7 * (random.random(images) < share / 0.7), share), 10) for _ in range(count)]


@pytest.mark.parametrize("share", [0.1, 0.15, 0.22])
def test_a_loss_in_few_images_is_missed_by_neither_end_much_more_than_once_in_twenty(share):
    losses = draws(share, 60)
    assert np.mean([loss.high < 100 * share for loss in losses]) < 0.07
    assert 0.02 < np.mean([loss.low > 100 * share for loss in losses]) < 0.09


def test_few_lucky_draws_pass_a_port_that_loses_over_a_fifth():
    losses = draws(0.21, 30, 2000)
    by_the_interval = sum(loss.estimate <= 10 and loss.high <= 20 for loss in losses)
    assert sum(decision([], [], loss)[0] == "same" for loss in losses) < min(by_the_interval / 2, 10)


def test_as_many_more_images_as_it_asks_for_do_tell():
    def decided(images):
        return decision([], [], estimated(credit(np.full(images, 0.05), 0.299), 10))

    status, [doubt] = decided(30)
    assert status == "could not tell"
    assert "could do this well on 30 distinct images. About 20 more" in doubt
    assert (decided(48)[0], decided(49)[0]) == ("could not tell", "same")


def test_a_smaller_least_variance_raises_only_the_lower_end():
    plain = credit(np.full(30, 0.25), 0.4)
    before, after = (estimated(each, 10) for each in (plain, replace(plain, least_variance=0.25)))
    assert replace(after, low=before.low) == before
    assert 25 - after.low == pytest.approx((25 - before.low) / 2, abs=0.1)


def test_no_evidence_is_wanted_against_a_loss_of_more_than_everything():
    loss = estimated(credit(np.array([0.0, 1.0, 0.0, 1.0])), 100)
    assert decision([], [], loss) == ("same", [])
    assert decision([], [], replace(loss, budget=90))[0] == "could not tell"
