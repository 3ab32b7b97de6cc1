import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import zoom

from samesight.decoders.choice import decode
from samesight.decoders.class_scores import CLASSES, SEGMENTATION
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
        ([0.9, 0.8, 0.01, 0.02], [0.9, 0.8, 0.01, 0.02]),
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


def recognised(decoder, values, **settings):
    return decoder.recognises({"y": values}, place(Size(64, 64), Settings()), Settings(**settings))


def smooth(channels, side=64):
    """(1, channels, side, side), around 0 and in large patches."""
    coarse = np.random.default_rng(0).normal(size=(1, channels, 3, 3))
    return zoom(coarse, (1, 1, side / 3, side / 3), order=1)


def peaks():
    planes = np.random.default_rng(0).normal(0, 0.003, (1, 17, 16, 16))
    planes[0, range(17), 5, np.arange(17) % 16] = 0.9
    return planes


def test_class_scores_for_each_pixel_are_a_map():
    for classes in (2, 3, 21, 32, 150):
        logits = 4 * (smooth(classes) - smooth(classes).mean(axis=1))
        assert recognised(SEGMENTATION, logits)
        assert recognised(SEGMENTATION, np.exp(logits) / np.exp(logits).sum(axis=1))
        assert recognised(SEGMENTATION, logits.transpose(0, 2, 3, 1), layout="nhwc")


@pytest.mark.parametrize(
    ("values", "layout"),
    [
        (np.random.default_rng(0).random((1, 1, 17, 3)), "nhwc"),
        (peaks(), "nchw"),
        (smooth(64, 16).clip(0), "nchw"),
        (np.random.default_rng(0).normal(size=(1, 96, 8, 8)), "nchw"),
        (smooth(3).clip(0, 1), "nchw"),
        (100 * smooth(3, 128).clip(-1, 1) + 128, "nchw"),
        (smooth(1) * 2 + smooth(3) / 2, "nchw"),
        ((50 * smooth(1) + 128).astype(np.uint8), "nchw"),
    ],
)
def test_keypoints_heatmaps_features_and_images_are_no_map(values, layout):
    assert SEGMENTATION.fits({"y": values})
    assert not recognised(SEGMENTATION, values, layout=layout)


@pytest.mark.parametrize(
    ("row", "are_classes"),
    [
        ([2.5], True),
        ([-30.0, 25], True),
        ([34.0], False),
        ([12.0, 40, 200, 180], False),
        ([0.0, 40, 200, 180], False),
    ],
)
def test_an_age_or_a_box_is_no_logit(row, are_classes):
    assert recognised(CLASSES, np.array([row])) == are_classes


@pytest.mark.parametrize(
    ("name", "are_classes"), [("age", False), ("pred_boxes", False), ("age_group", True)]
)
def test_a_name_shows_a_measure(name, are_classes):
    outputs = {name: np.array([[0.1, 0.2, 0.7, 0.8]])}
    assert CLASSES.recognises(outputs, place(Size(64, 64), Settings()), Settings()) == are_classes
