import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import zoom

from samesight.base.errors import SamesightError
from samesight.inputs.filters import resized, resized_across_first
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, Size

ORANGE = Image.new("RGB", (4, 2), (255, 102, 0))
sides = st.integers(2, 40)


@pytest.mark.parametrize(
    ("settings", "pixel"),
    [
        ({}, [1, 0.4, 0]),
        ({"mean": (0.5,), "std": (0.5, 0.1, 0.25)}, [1, -1, -2]),
        ({"channels": "bgr", "scale": 1, "mean": (10, 2, 5)}, [-10, 100, 250]),
        ({"channels": "gray", "scale": 1}, [136]),
    ],
)
def test_a_pixel_is_scaled_centred_and_ordered_in_both_layouts(settings, pixel):
    first, _ = preprocess(ORANGE, Settings(**settings))
    last, _ = preprocess(ORANGE, Settings(**settings, layout="nhwc"))
    assert (first.shape, first.dtype) == ((1, len(pixel), 2, 4), np.float32)
    np.testing.assert_allclose(first[0, :, 1, 3], pixel, atol=1e-6)
    np.testing.assert_array_equal(last, first.transpose(0, 2, 3, 1))


def test_a_letterbox_is_gray_and_has_its_odd_row_below():
    batch, _ = preprocess(ORANGE, Settings(size=Size(4, 5), resize="letterbox", scale=1))
    assert batch[0, 0, :, 0].tolist() == [114, 255, 255, 114, 114]


def test_a_crop_keeps_the_middle():
    ramp = Image.fromarray(np.tile(np.arange(6, dtype=np.uint8), (2, 1))).convert("RGB")
    batch, _ = preprocess(ramp, Settings(size=Size(2, 2), resize="crop", scale=1))
    assert batch[0, 0].tolist() == [[2, 3], [2, 3]]


@given(sides, sides, sides, sides)
def test_opencvs_filter_is_bilinear_without_smoothing_within_a_gray_level(width, height, across, down):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    settings = Settings(
        size=Size(across, down), resize="stretch", filter="opencv-linear", layout="nhwc", scale=1
    )
    factors = (down / height, across / width, 1)
    expected = zoom(pixels.astype(float), factors, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(preprocess(Image.fromarray(pixels), settings)[0][0], expected, atol=1)


@pytest.mark.parametrize(
    ("name", "shrunk", "enlarged"),
    [
        # What OpenCV 5.1 gives, and then torch's align_corners and TensorFlow 1's resize.
        ("opencv-nearest", [0, 200, 10], [0, 0, 200, 40, 40, 10, 250]),
        ("opencv-cubic", [72, 40, 173], [0, 133, 181, 40, 0, 108, 255]),
        ("opencv-area", [80, 66, 154], [0, 120, 168, 40, 16, 106, 250]),
        ("aligned-linear", [0, 40, 250], [0, 133, 147, 40, 20, 90, 250]),
        ("asymmetric-linear", [0, 93, 90], [0, 143, 131, 36, 14, 147, 250]),
    ],
)
def test_other_libraries_filters_give_their_values(name, shrunk, enlarged):
    row = Image.fromarray(np.array([[0, 200, 40, 10, 250]], np.uint8))
    for expected in (shrunk, enlarged):
        assert np.asarray(resized(row, Size(len(expected), 1), name))[0].tolist() == expected


def test_a_sliver_that_would_be_resized_beyond_memory_is_refused():
    with pytest.raises(SamesightError, match="over the limit"):
        preprocess(Image.new("RGB", (9000, 1)), Settings(size=Size(224, 224), resize="crop"))


def test_a_tall_image_is_resized_across_first_on_every_pillow():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (205, 75, 3), np.uint8))
    tall = resized_across_first(image, Size(59, 160), Image.Resampling.BILINEAR)
    # What Pillow 12 gives in one call.
    assert hashlib.md5(tall.tobytes()).hexdigest().startswith("f4fc9a2f")
