import numpy as np
import pytest

from samesight import Classes, Results, compare
from samesight.benchmarks import faults
from samesight.core.results import ImageInfo
from samesight.core.statistics import expit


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


def test_an_answer_that_became_an_unrelated_one_is_no_tie_under_any_noise():
    verdict = compare(classify(), classify(seed=1))
    assert verdict.status == "different"
    assert sum(finding.difference == "other_class" for [finding] in verdict.findings.values()) >= 18


def test_the_summary_accounts_for_every_image_that_differs():
    port = classify(30)
    port.by_image[0] = Classes(np.full(200, np.nan))
    verdict = compare(classify(), port, precision="int8")
    overturned = sum(finding.difference == "other_class" for [finding] in verdict.findings.values())
    assert overturned > 1 and f"borderline, {overturned + 1} differ" in str(verdict)
    assert "1 of 20 images differ beyond the noise" in str(verdict)
    assert f"Also counted as differing: {overturned} images whose top class changed" in str(verdict)


def test_more_noise_than_the_precision_has_is_a_fault():
    assert compare(classify(), classify(1), precision="fp32").status == "different"
    assert compare(classify(), classify(10), precision="bf16").status == "different"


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
    assert compare(Classes([0.99]), Classes([0.9]), precision="fp16").status == "different"
    assert "Give --precision, or at least 7 more images" in str(compare(Classes([0.99]), Classes([0.9])))


def test_even_probabilities_prove_nothing():
    assert compare(Classes([0.25] * 4), Classes([0.25] * 4)).status == "could not tell"


def test_a_change_in_an_unlikely_class_is_too_small_to_matter():
    sides = ([Classes([p, 1 - p]) for p in np.linspace(1, 1.1, 30) * least] for least in (0.002, 0.02))
    assert compare(*sides, precision="fp32").same


def test_one_image_of_a_sound_port_in_fp16_is_never_different():
    for seed in range(5):
        pairs = zip(*(classify(noise, 10, seed).by_image.values() for noise in (0, 0.3)), strict=True)
        assert all(compare(*pair, precision="fp16").same for pair in pairs)


def test_the_loss_is_what_labels_drawn_from_the_reference_show():
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (3000, 10))
    sides = [list(map(from_logits, each)) for each in (logits, logits + random.normal(0, 1.5, logits.shape))]
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    right = [np.mean([each.top(1)[0][0] for each in side] == labels) for side in sides]
    loss = compare(*sides, causes=False).loss
    assert (loss.metric, loss.estimate) == ("top-1", pytest.approx(100 * (1 - right[1] / right[0]), abs=2))
    assert len(loss.by_class) == 10


def test_large_noise_excuses_no_class_that_is_always_answered_wrongly():
    random = np.random.default_rng(0)
    logits = random.normal(0, 1, (300, 20)) + 7 * np.eye(20)[np.arange(300) % 20]
    noisy = logits + random.normal(0, 0.3, logits.shape)
    assert compare([*map(from_logits, logits)], [*map(from_logits, noisy)]).same
    noisy[9::20] = np.roll(noisy[9::20], -1, axis=1)
    assert compare([*map(from_logits, logits)], [*map(from_logits, noisy)], causes=False).faults


def test_many_labels_that_hold_at_once_show_their_noise():
    logits, noise = np.random.default_rng(0).normal(0, [[[4]], [[0.2]]], (2, 40, 80))
    reference, sound, lowered = (
        [*map(Classes, expit(x))] for x in (logits, logits + noise, logits + noise - 3)
    )
    assert not compare(reference, sound, precision="int8").faults
    assert compare(reference, lowered, precision="int8").faults
