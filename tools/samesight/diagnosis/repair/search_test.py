import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.core.plan import Sensitivity
from samesight.diagnosis.repair.search import Search


def found(search, needed):
    tried = []

    def passes(kept):
        tried.append(kept)
        return needed <= kept

    return list(search.passing(passes)), tried


def test_layers_are_ranked_by_error_for_their_arithmetic():
    layers = [
        Sensitivity("heavy", 100, 0.5),
        Sensitivity("light", 1, 0.1),
        Sensitivity("exact", 1, 0),
        Sensitivity("own", 98, lowers=False),
    ]
    search = Search(layers, "int8")
    assert search.ranking == ["light", "heavy", "exact"]
    assert search.share(frozenset({"light"})) == pytest.approx(99 / 200)


@pytest.mark.parametrize(("precision", "kept"), [("fp16", {"over", "near"}), ("bf16", set())])
def test_what_fp16_cannot_safely_hold_is_kept_though_all_would_pass(precision, kept):
    layers = [
        Sensitivity("over", 1, largest=7e4),
        Sensitivity("near", 1, largest=4e4),
        Sensitivity("far", 1, largest=3e4),
    ]
    assert found(Search(layers, precision), set())[0] == [kept]


def test_a_noisy_stage_that_does_no_harm_is_lowered_again():
    layers = [Sensitivity(f"noisy{i}", 10, 1) for i in range(3)] + [
        Sensitivity("frail", 10, 0.5),
        Sensitivity("sound", 10, 0),
    ]
    assert found(Search(layers, "int8"), {"frail"})[0][-1] == {"frail"}


@given(st.lists(st.tuples(st.integers(0, 99), st.floats(0, 1), st.booleans()), min_size=1, max_size=200))
def test_each_mix_passes_and_improves_on_the_last_within_a_logarithmic_number_of_trials(rows):
    search = Search([Sensitivity(str(i), work, error) for i, (work, error, _) in enumerate(rows)], "int8")
    needed = {str(i) for i, row in enumerate(rows) if row[2]}
    mixes, tried = found(search, needed)
    assert len(tried) <= 5 + math.ceil(math.log2(len(rows)))
    assert all(needed <= kept and len(kept) < len(rows) for kept in mixes)
    assert all(later < earlier for earlier, later in pairwise(mixes))
    assert mixes or search.ranking[-1] in needed


def test_safer_mixes_keep_the_worst_of_the_rest_and_stop_short_of_fp32():
    search = Search([Sensitivity(name, 1, -index) for index, name in enumerate("abcdef")], "int8")
    assert search.safer(frozenset("b")) == set("abc")
    assert search.safer(frozenset("abcde")) is None
