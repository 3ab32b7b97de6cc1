import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from samesight.diagnosis.causes.input_pictures import pictured_inputs
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, Size

COLOUR = (200, 100, 20)
OWN = Settings(size=Size(16, 8), resize="stretch", mean=(0.4, 0.4, 0.4), std=(0.2, 0.2, 0.2))


def colour(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture.url.partition(",")[2]))).getpixel((4, 4))


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_the_expected_input_looks_like_the_photograph_and_a_swapped_one_does_not(channels):
    own = replace(OWN, channels=channels)
    expected = preprocess(Image.new("RGB", (32, 32), COLOUR), own)[0][0]
    [inputs] = pictured_inputs([1], lambda key: (expected[::-1], expected), own).values()
    assert colour(inputs.expected) == pytest.approx(COLOUR, abs=3)
    assert colour(inputs.fed) == pytest.approx(COLOUR[::-1], abs=3)
    assert inputs.fed[1:] == ((16, 8), pytest.approx((20 / 255 - 0.4) / 0.2), pytest.approx(1.9216, abs=1e-3))


def test_tensors_of_other_shapes_and_values_that_are_not_finite_are_drawn():
    tensors = np.full((1, 9, 9), np.nan), np.zeros((3, 8, 16))
    [inputs] = pictured_inputs([1], lambda key: tensors, OWN).values()
    assert (colour(inputs.fed), inputs.difference) == (0, None)


def test_the_images_that_show_the_fault_best_are_drawn():
    tensors = [(np.full((3, 8, 8), error), np.zeros((3, 8, 8))) for error in (0, 0.5, 0.1, 1)]
    assert list(pictured_inputs(range(4), tensors.__getitem__, OWN)) == [3, 1]
