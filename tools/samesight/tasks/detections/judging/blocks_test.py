import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from samesight import compare
from samesight.benchmarks import faults, scale_sets
from samesight.core.findings import Tally
from samesight.tasks.detections.judging import blocks, survey
from samesight.tasks.detections.result import edited, taken
from samesight.testing.scenes import detect

FAULTS = faults.IN_DETECTIONS | faults.IN_MASKS


def cut(patch, sample, block):
    patch.setattr(blocks, "_SAMPLE", 0)
    patch.setattr(blocks, "_FEWEST_IMAGES", sample)
    for module in (blocks, survey):
        patch.setattr(module, "BLOCK", block)


def is_sampled(verdict):
    return any("taken at random" in note for note in verdict.notes)


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_a_large_set_has_the_verdict_of_the_whole_however_it_is_cut(fault, monkeypatch):
    options = {"images": 40, "with_masks": fault in faults.IN_MASKS}
    sides = detect(**options), FAULTS.get(fault, lambda port: port)(detect(noise=1, **options))
    whole = compare(*sides, causes=False)
    cut(monkeypatch, 25, 60)
    first = compare(*sides, causes=False)
    cut(monkeypatch, 25, 10_000)
    second = compare(*sides, causes=False)
    assert is_sampled(first)
    assert not is_sampled(whole)
    assert first.status == whole.status
    assert (first.reasons, first.loss, first.tallies) == (second.reasons, second.loss, second.tallies)
    assert {key: first.findings[key] for key in first.worst_first()} == dict(second.findings)
    assert first.tallies == {key: Tally.of(found) for key, found in first.findings.items()}


@pytest.mark.parametrize("image", range(0, 30, 4))
@pytest.mark.parametrize(
    "change",
    [
        lambda found: taken(found, np.arange(len(found)) != found.scores.argmax()),
        lambda found: edited(found, boxes=found.boxes + 30),
        lambda found: edited(found, scores=found.scores * np.nan),
    ],
)
def test_an_outlier_counts_in_any_image(image, change, monkeypatch):
    reference = detect(images=30)
    key = list(reference.by_image)[image]
    port = replace(reference, by_image={**reference.by_image, key: change(reference.by_image[key])})
    whole = compare(reference, port, causes=False)
    cut(monkeypatch, 3, 100)
    verdict = compare(reference, port, causes=False)
    assert verdict.status == "different"
    assert (verdict.reasons[0], verdict.counts) == (whole.reasons[0], whole.counts)
    assert pickle.loads(pickle.dumps(verdict)).findings == whole.findings


def test_the_sample_has_detections_that_count_however_rare_they_are(monkeypatch):
    cut(monkeypatch, 10, 1000)
    sides = [detect(images=60, noise=noise) for noise in (0, 1)]
    for side in sides:
        for found in list(side.by_image.values())[10:]:
            found.scores *= 0.3
    verdict = compare(*sides)
    assert verdict.same
    assert verdict.loss.scenes == 10


def test_memory_grows_by_few_bytes_for_a_detection(monkeypatch):
    cut(monkeypatch, 10, 2000)

    def peak(images):
        reference = scale_sets.photographs(images, 100)
        port = scale_sets.noisy(1)(reference)
        tracemalloc.start()
        try:
            assert compare(reference, port).same
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(20)
    assert peak(600) - peak(200) < 400 * 100 * 80
