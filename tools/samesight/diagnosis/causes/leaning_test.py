from types import SimpleNamespace

import numpy as np
import pytest

from samesight.diagnosis.causes import leaning
from samesight.diagnosis.causes.trials import Trial

KEYS = list(range(30))


def leanings_of(monkeypatch, distances):
    """distances: by trial, each image's. The program's own are 1, and a trial moves the reference by half that."""
    monkeypatch.setattr(leaning, "distance", lambda *_: 0.5)
    pairs = dict.fromkeys(KEYS, (None, None))
    undoing = SimpleNamespace(
        pairs=lambda *_: pairs,
        distances=lambda trials, keys: np.array(distances[trials[0].id] if trials else [1.0] * 30)[keys],
    )
    found = leaning.leanings(SimpleNamespace(pairs=pairs), undoing, list(map(Trial, distances)), KEYS)
    return [each.trial.id for each in found]


@pytest.mark.parametrize("rivals", [0, 5, 20])
def test_a_fault_is_not_lost_behind_trials_that_the_first_images_flatter(monkeypatch, rivals):
    flattered = {f"rival {number}": [0.8] * 6 + [1.3] * 24 for number in range(rivals)}
    assert leanings_of(monkeypatch, flattered | {"fault": [0.95] * 6 + [0.8] * 24}) == ["fault"]


def test_a_program_leans_to_no_trial_that_is_further_off(monkeypatch):
    assert leanings_of(monkeypatch, {"worse": [0.9] * 2 + [1.1] * 28}) == []
