from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from detectors import Config, preprocess
from detectors.fixtures.seeded import picture
from samesight import SamesightError

AS_IT_IS = Config(min_size=0)


@pytest.mark.parametrize(
    ("size", "resized"),
    [
        ((480, 640), (800, 1067)),
        ((640, 427), (1199, 800)),
        ((230, 352), (800, 1224)),
        ((300, 900), (444, 1333)),
        ((7, 7), (800, 800)),
        ((1, 9000), (1, 1333)),
    ],
)
def test_sizes_are_detectron2s(size, resized):
    images, sizes = preprocess(np.zeros((*size, 3), np.uint8), Config())
    assert sizes.tolist() == [list(resized)]
    assert images.shape == (1, *(-(-side // 32) * 32 for side in resized), 3)


def test_every_form_of_an_image_gives_the_same_input(tmp_path):
    rgb = picture(50, 40)
    bgr = rgb[:, :, ::-1]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "turned.png", exif=exif)
    turned = Image.open(tmp_path / "turned.png")
    forms = [
        bgr,
        torch.from_numpy(bgr.copy()).permute(2, 0, 1),
        Image.fromarray(rgb).convert("RGBA"),
        tmp_path / "turned.png",
        turned,
    ]
    for pixel_format, expected in (("BGR", bgr), ("RGB", rgb)):
        images, _ = preprocess(forms, replace(AS_IT_IS, pixel_format=pixel_format))
        assert (images[:, :40, :50].numpy() == expected).all()
    assert turned.size == (40, 50)


def test_a_batch_is_padded_to_its_largest_sides():
    images, sizes = preprocess([np.full((70, 20), 9, np.uint8), np.full((10, 33, 3), 7, np.uint8)], AS_IT_IS)
    assert (images.shape, sizes.tolist()) == ((2, 96, 64, 3), [[70, 20], [10, 33]])
    assert images.sum((1, 2, 3)).tolist() == [70 * 20 * 3 * 9, 10 * 33 * 3 * 7]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (None, "not None"),
        ([], "no images"),
        (np.zeros((9, 9, 3)), "float64"),
        (np.zeros((0, 9, 3), np.uint8), "uint8 array"),
        ("absent.jpg", "absent.jpg"),
    ],
)
def test_what_is_no_image_is_named(images, message):
    with pytest.raises(SamesightError, match=message):
        preprocess(images, Config())


def test_an_input_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(SamesightError, match="over the limit"):
        preprocess(picture(9, 9), Config(min_size=8000, max_size=8000))
