"""Detectron2's own outputs, sound and with faults put in."""

import pytest

from samesight import compare
from samesight.benchmarks import faults, recordings
from samesight.benchmarks.rates import error_rates


@pytest.fixture
def recorded(public_data):
    return recordings.mask_rcnn(public_data)


def test_each_whole_file_gets_its_verdict(recorded):
    for cases, status in ((recorded.sound, "same"), (recorded.faulty, "different")):
        for boxes_only in (False, True):
            found = {
                name: compare(recorded.reference, x, boxes_only=boxes_only).status
                for name, x in cases.items()
            }
            assert found == dict.fromkeys(cases, status)


def test_twenty_images_are_enough(recorded):
    changes = {name: change for name, change in faults.IN_DETECTIONS.items() if "portrait" not in name}
    rates = error_rates(recorded, faults.HARMLESS, changes | faults.IN_MASKS, {}, subsets=5)
    assert [rate.case for rate in rates if rate.wrong["samesight"]] == []
