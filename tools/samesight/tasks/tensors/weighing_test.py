import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from samesight import Results, Tensors, compare
from samesight.benchmarks import faults
from samesight.core.results import ImageInfo


def features(noise=0.0, *, threshold=-np.inf, images=20):
    """With a threshold, only the values above it are kept, as after a ReLU."""
    values = np.random.default_rng(0).normal(0, 1, (images, 1, 32, 16, 16))
    values += noise * np.random.default_rng(1).normal(0, 0.02, values.shape)
    values = np.maximum(values - threshold, 0) if threshold > -np.inf else values
    infos = {key: ImageInfo(4, 3 if key % 4 else 5) for key in range(images)}
    return Results(by_image={key: Tensors({"x": x}) for key, x in enumerate(values)}, images=infos)


@pytest.mark.parametrize("threshold", [-np.inf, 0, 2])
@pytest.mark.parametrize(("precision", "noise"), [("fp32", 0.001), ("fp16", 0.12), (None, 1)])
def test_a_sound_port_is_the_same(threshold, precision, noise):
    verdict = compare(
        features(threshold=threshold), features(noise, threshold=threshold), precision=precision
    )
    assert verdict.same, verdict.reasons


@pytest.mark.parametrize("threshold", [-np.inf, 2])
@pytest.mark.parametrize("fault", faults.IN_TENSORS)
def test_a_fault_is_found(threshold, fault):
    faulty = faults.IN_TENSORS[fault](features(1, threshold=threshold))
    assert compare(features(threshold=threshold), faulty).status == "different"


def test_only_a_sparse_tensor_may_have_an_error_of_a_tenth():
    for threshold, noise, status in ((-np.inf, 5, "different"), (2, 2.5, "same")):
        verdict = compare(features(threshold=threshold), features(noise, threshold=threshold))
        assert verdict.findings[0][0].errors["relative"] == pytest.approx(0.1, abs=0.02)
        assert verdict.status == status


def test_a_gain_that_one_image_hides_shows_in_many():
    scaled = faults.each_image(lambda result: Tensors({"x": result.arrays["x"] * 1.016}))
    assert compare(features(images=1), scaled(features(1, images=1))).same
    [reason] = compare(features(), scaled(features(1))).reasons
    assert reason.startswith("On the whole, x has a gain of +1.6")


def test_one_wrong_value_among_many_is_found():
    values = np.random.default_rng(0).normal(0, 1, (300, 300))
    wrong = values.copy()
    wrong[7, 9] += 1
    assert "(7, 9)" in compare(values, wrong).findings[0][0].text


def test_a_wrong_channel_of_small_values_is_found():
    values = np.random.default_rng(0).normal(0, 1, (500, 4)) * [100, 100, 100, 0.01]
    assert "index 3 of axis 1" in compare(values, values * [1, 1, 1, -1]).findings[0][0].text


ROW = np.arange(1.0, 5)


@pytest.mark.parametrize(
    ("before", "after", "differences"),
    [
        ({"a": ROW}, {"renamed": ROW}, [""]),
        ({"a": ROW, "b": -ROW}, {"b": -ROW, "a": ROW}, ["", ""]),
        ({"a": ROW, "b": ROW}, {"a": ROW}, ["", "missing"]),
        ({"a": ROW}, {"a": ROW[:3]}, ["other_shape"]),
        ({"a": np.array([1000, 2])}, {"a": np.array([1001, 2])}, ["other_values"]),
        ({"a": np.array([1, -np.inf])}, {"a": np.array([1, -np.inf])}, [""]),
        ({"a": np.array([1, np.nan])}, {"a": np.array([1, np.nan])}, ["not_finite"]),
        ({"a": np.array([1, 7e4])}, {"a": np.array([1, np.inf])}, ["not_finite"]),
    ],
)
def test_each_tensor_gets_its_outcome(before, after, differences):
    assert [finding.difference for finding in compare(before, after).findings[0]] == differences


def test_zeros_prove_nothing():
    assert compare(np.zeros(9), np.zeros(9)).status == "could not tell"


@pytest.mark.filterwarnings("error")
@given(arrays.arrays(np.float64, (2, 2, 70)))
def test_any_numbers_get_a_verdict(pair):
    verdict = compare(*pair)
    if np.isnan(pair).any():
        assert verdict.status == "different"
    elif (pair[0] == pair[1]).all():
        assert verdict.status != "different"
