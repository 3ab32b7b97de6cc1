from dataclasses import replace

import numpy as np
import pytest

from samesight.benchmarks import faults
from samesight.benchmarks.scale_sets import PORTS, crowd, noisy, photographs
from samesight.commands.compare import compare

REFERENCE = photographs(400, 10)
ROUNDED = noisy(1)(REFERENCE)


def moved_in(keys):
    moved = faults.boxes(lambda x: x + 25)(ROUNDED).by_image
    return replace(ROUNDED, by_image={**ROUNDED.by_image, **{key: moved[key] for key in keys}})


def test_the_verdict_is_of_all_and_the_cause_of_a_sample():
    port = PORTS["class ids off by one"].change(ROUNDED)
    verdict, plain = compare(REFERENCE, port), compare(REFERENCE, port, causes=False)
    assert (verdict.counts, verdict.reasons) == (plain.counts, plain.reasons)
    assert [(cause.id, cause.complete) for cause in verdict.causes] == [("class_offset", True)]
    assert "sample: 2,000 of 4,000 detections, in 200 images" in verdict.notes[0]


def test_a_fault_in_a_few_images_is_in_the_sample():
    keys = [7, 58, 120, 211, 302, 333]
    assert compare(REFERENCE, moved_in(keys)).causes[0].details["images"] == keys


def test_places_in_a_batch_are_those_of_the_whole_set():
    [part, _] = compare(REFERENCE, moved_in(range(2, 400, 3))).causes
    assert "from place 3 on in each batch of 3" in part.text


@pytest.mark.parametrize("name", ["shifted", "corners for sizes", "class ids off by one", "higher threshold"])
def test_a_crowd_is_thinned_alike_on_both_sides(name):
    reference = crowd(2000, 2000, 40)
    verdict = compare(reference, PORTS[name].change(noisy(1)(reference)))
    assert [(cause.id, cause.complete) for cause in verdict.causes] == [(PORTS[name].cause, True)]


def test_a_crowd_may_be_empty_or_not_finite_on_one_side():
    reference = crowd(1100, 2000, 40)
    for change in (faults.IN_DETECTIONS["an empty output"], faults.boxes(lambda x: x * np.nan)):
        for sides in ((reference, change(reference)), (change(reference), reference)):
            verdict = compare(*sides)
            assert (verdict.status, verdict.causes) == ("different", ())
