import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from samesight.inputs.geometry import place, sample
from samesight.inputs.settings import Settings, Size

sizes = st.builds(Size, st.integers(1, 3000), st.integers(1, 3000))


@pytest.mark.parametrize(
    ("image", "settings", "resized", "whole", "corner"),
    [
        ((640, 480), {}, (640, 480), (640, 480), (0, 0)),
        ((640, 480), {"resize": "stretch", "size": Size(30, 40)}, (30, 40), (30, 40), (0, 0)),
        ((640, 480), {"resize": "short-side", "size": Size(800, 800)}, (1066, 800), (1066, 800), (0, 0)),
        (
            (200, 1000),
            {"resize": "short-side", "size": Size(800, 800), "max_size": 1000},
            (200, 1000),
            (200, 1000),
            (0, 0),
        ),
        ((100, 7), {"multiple": 32}, (96, 32), (96, 32), (0, 0)),
        ((9, 5), {"resize": "stretch", "size": Size(6, 6), "crop_fraction": 0.75}, (8, 8), (6, 6), (-1, -1)),
        ((810, 1080), {"resize": "letterbox", "size": Size(640, 640)}, (480, 640), (640, 640), (80, 0)),
        ((100, 51), {"resize": "letterbox", "size": Size(100, 100)}, (100, 51), (100, 100), (0, 24)),
        (
            (640, 480),
            {"resize": "crop", "size": Size(224, 224), "crop_fraction": 0.875},
            (341, 256),
            (224, 224),
            (-58, -16),
        ),
    ],
)
def test_known_placements(image, settings, resized, whole, corner):
    placement = place(Size(*image), Settings(**settings))
    assert (placement.resized, placement.input, placement.corner) == (resized, whole, corner)


@given(sizes, sizes, st.sampled_from(["stretch", "letterbox", "short-side", "crop"]))
def test_the_resized_images_outline_maps_back_to_the_images_own(image, size, resize):
    placement = place(image, Settings(size=size, resize=resize, max_size=1333))
    left, top = placement.corner
    outline = np.array([[left, top, left + placement.resized.width, top + placement.resized.height]])
    assert min(placement.resized) >= 1
    np.testing.assert_allclose(placement.boxes_to_image(outline), [[0, 0, *image]])


@given(sizes, sizes)
def test_a_letterbox_holds_the_image_and_a_crop_is_filled_by_it(image, size):
    boxed, cropped = (place(image, Settings(size=size, resize=mode)) for mode in ("letterbox", "crop"))
    for axis in (0, 1):
        assert 0 <= boxed.corner[axis] <= size[axis] - boxed.resized[axis]
        assert size[axis] - cropped.resized[axis] <= cropped.corner[axis] <= 0


def test_clipping_does_not_hide_an_overflow():
    boxes = np.array([[-5, np.nan, np.inf, 99]])
    clipped = place(Size(20, 10), Settings()).boxes_to_image(boxes, clip=True)
    np.testing.assert_array_equal(clipped, [[0, np.nan, np.inf, 10]])


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 99))
def test_sampling_agrees_with_scipy(height, width, seed):
    random = np.random.default_rng(seed)
    plane, xs, ys = random.normal(size=(height, width)), *random.uniform(-2, 8, (2, 5))
    expected = map_coordinates(plane, np.meshgrid(ys - 0.5, xs - 0.5, indexing="ij"), order=1, mode="nearest")
    np.testing.assert_allclose(sample(plane, xs, ys), expected, atol=1e-6)
