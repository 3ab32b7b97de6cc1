import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import compare
from samesight.benchmarks import faults
from samesight.core.findings import Tally
from samesight.tasks.detections.judging import findings
from samesight.testing.scenes import detect

FAULTS = faults.IN_DETECTIONS | faults.IN_MASKS


@pytest.mark.parametrize("fault", FAULTS)
def test_the_tallies_are_those_of_the_findings(fault):
    with_masks = fault in faults.IN_MASKS
    port = FAULTS[fault](detect(noise=1, with_masks=with_masks))
    verdict = compare(detect(with_masks=with_masks), port, causes=False)
    assert verdict.tallies == {key: Tally.of(found) for key, found in verdict.findings.items()}


@settings(max_examples=15)
@given(st.integers(1, 60), st.randoms(use_true_random=False))
def test_findings_are_the_same_in_any_blocks_and_order(block, random):
    sides = detect(), detect(noise=30)
    whole = dict(compare(*sides, causes=False).findings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(findings, "_BLOCK", block)
        in_blocks = compare(*sides, causes=False).findings
    assert {key: in_blocks[key] for key in random.sample(list(whole), len(whole))} == whole


def test_a_verdict_can_be_sent_to_another_process():
    verdict = compare(detect(), detect(noise=30), causes=False)
    assert pickle.loads(pickle.dumps(verdict)).findings == verdict.findings
    assert "no such image" not in verdict.findings
