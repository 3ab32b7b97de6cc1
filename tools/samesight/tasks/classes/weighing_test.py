import numpy as np
import pytest

from samesight import Classes, Results, compare
from samesight.benchmarks import faults
from samesight.core.results import ImageInfo


def from_logits(logits):
    weights = np.exp(logits - np.max(logits))
    return Classes(weights / weights.sum())


def classify(noise=0.0, classes=200, seed=0):
    logits = np.random.default_rng([seed, 0]).normal(0, 3, (20, classes))
    logits += noise * np.random.default_rng([seed, 1]).normal(0, 0.05, logits.shape)
    images = {key: ImageInfo(4, 3 if key % 4 else 5) for key in range(20)}
    return Results(by_image=dict(enumerate(map(from_logits, logits))), images=images)


@pytest.mark.parametrize("classes", [2, 10, 1000])
@pytest.mark.parametrize(("precision", "noise"), [("fp32", 0.001), ("fp16", 0.12), (None, 1)])
def test_a_sound_port_is_the_same(classes, precision, noise):
    for seed in range(5):
        verdict = compare(classify(0, classes, seed), classify(noise, classes, seed), precision=precision)
        assert verdict.same, verdict.reasons


def test_probabilities_stored_in_fp16_are_the_same():
    stored = faults.each_image(lambda result: Classes(result.probabilities.astype(np.float16)))
    assert compare(classify(), stored(classify()), precision="fp16").same


@pytest.mark.parametrize("fault", faults.IN_CLASSES)
def test_a_fault_is_found(fault):
    assert compare(classify(), faults.IN_CLASSES[fault](classify(1))).status == "different"


def test_more_noise_than_the_precision_has_is_a_fault():
    assert compare(classify(), classify(1), precision="fp32").status == "different"
    assert compare(classify(), classify(10)).status == "different"


@pytest.mark.parametrize(
    ("before", "after", "difference"),
    [
        ([9, 5, 4, 3, 2, 0], [9.02, 5, 4, 3, 2, 0], ""),
        ([9, 8.99, 4, 3, 2, 0], [8.99, 9, 4, 3, 2, 0], "class_tie"),
        ([9, 5, 4, 3, 2, 1.99], [9, 5, 4, 3, 1.99, 2], "top_k"),
        ([9, 5, 4, 3, 2, 0], [5, 9, 4, 3, 2, 0], "other_class"),
        ([9, 5, 4, 3, 2, 0], [9, 8, 4, 3, 2, 0], "other_score"),
        ([9, 5, 4, 3, 2, 0], [9, 5, 4, 3, 2], "other_shape"),
    ],
)
def test_each_image_gets_its_outcome(before, after, difference):
    [finding] = compare(from_logits(before), from_logits(after)).findings[0]
    assert finding.difference == difference


def test_a_lone_probability_is_one_of_two_classes():
    assert compare(Classes([0.99]), Classes([0.9901])).same
    assert compare(Classes([0.99]), Classes([0.9])).status == "different"


def test_even_probabilities_prove_nothing():
    assert compare(Classes([0.25] * 4), Classes([0.25] * 4)).status == "could not tell"
