import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import zoom

from samesight.decoders.choice import decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size


def read(decoder, values, image=(4, 2), **settings):
    settings = Settings(**settings)
    return decode(decoder, {"output": np.asarray(values)}, place(Size(*image), settings), settings)


@pytest.mark.parametrize(
    ("output", "probabilities"),
    [
        (np.log([1, 3]) + 1000, [0.25, 0.75]),
        ([0.25, 0.75], [0.25, 0.75]),
        ([np.log(3)], [0.75]),
        ([np.inf, 0], [np.nan, np.nan]),
    ],
)
def test_logits_are_squashed_once(output, probabilities):
    np.testing.assert_allclose(read("classes", [output]).probabilities, probabilities)


@given(st.integers(2, 9), st.integers(2, 6), st.integers(2, 30), st.integers(2, 30), st.integers(0, 99))
def test_a_map_is_the_best_class_of_the_enlarged_logits(classes, side, width, height, seed):
    random = np.random.default_rng(seed)
    logits = random.normal(size=(classes, side, side + 1)) + random.normal(0, 2, (classes, 1, 1))
    factors = (1, height / side, width / (side + 1))
    enlarged = zoom(logits, factors, order=1, mode="nearest", grid_mode=True)
    first = read("segmentation", logits[None], (width, height)).classes
    last = read("segmentation", logits.transpose(1, 2, 0)[None], (width, height), layout="nhwc").classes
    np.testing.assert_allclose(np.take_along_axis(enlarged, first[None], 0)[0], enlarged.max(0), atol=1e-5)
    np.testing.assert_array_equal(first, last)


def test_a_map_of_class_ids_loses_its_letterbox():
    ids = [[[9, 9, 9, 9], [1, 2, 3, 4], [5, 6, 7, 8], [9, 9, 9, 9]]]
    found = read("segmentation", ids, size=Size(4, 4), resize="letterbox")
    assert found.classes.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


@pytest.mark.parametrize("row", [[-3, -0.1, 0.1, 3], [0, 0.4, 0.6, 1]])
def test_one_plane_is_foreground_against_background(row):
    assert read("segmentation", [[[row, row]]]).classes.tolist() == [[0, 0, 1, 1]] * 2


def test_pixels_that_are_nan_are_marked():
    logits = np.zeros((1, 2, 2, 4))
    logits[0, 1, 0, 0] = np.nan
    classes = read("segmentation", logits).classes
    assert (classes[0, 0], classes[1, 3]) == (-1, 0)


def test_a_map_records_how_many_places_were_nearly_tied():
    logits = np.zeros((1, 3, 2, 4)) + np.array([10.0, 5, 0])[:, None, None]
    assert read("segmentation", logits).near_ties == 0
    logits[0, 1, 0, :2] = 9.9
    assert read("segmentation", logits).near_ties == 0.25
