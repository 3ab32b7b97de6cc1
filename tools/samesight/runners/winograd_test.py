import numpy as np
import openvino
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from samesight.runners.winograd import use_winograd

ops = openvino.opset13
CHANNELS, FILTERS = 128, 130
WEIGHTS = np.random.default_rng(0).normal(0, (9 * CHANNELS) ** -0.5, (FILTERS, CHANNELS, 3, 3)).astype("f")


def rewritten(weights=WEIGHTS, shape=(1, CHANNELS, -1, -1), then=ops.negative, **changes):
    image = ops.parameter(list(shape), np.float32)
    options = {"strides": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 1], "dilations": [1, 1]} | changes
    model = openvino.Model([then(ops.convolution(image, ops.constant(weights), **options))], [image])
    use_winograd(model)
    return model


def is_direct(model):
    return any(node.get_type_name() == "Convolution" for node in model.get_ops())


def compiled(model):
    assert not is_direct(model)
    return openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def plain_convolution(image):
    height, width = image.shape[2:]
    padded = np.pad(image[0].astype(float), ((0, 0), (1, 1), (1, 1)))
    return sum(
        np.tensordot(WEIGHTS[:, :, y, x], padded[:, y : y + height, x : x + width], 1)
        for y in range(3)
        for x in range(3)
    )[None]


@pytest.fixture(scope="module")
def any_size():
    return compiled(rewritten())


@settings(max_examples=40)
@given(st.integers(1, 23), st.integers(1, 23), st.integers(0, 99))
@example(1, 1, 0)
@example(50, 67, 0)
def test_it_equals_plain_convolution_at_any_size(any_size, height, width, seed):
    image = np.random.default_rng(seed).normal(size=(1, CHANNELS, height, width)).astype("f")
    np.testing.assert_allclose(-any_size(image)[0], plain_convolution(image), atol=1e-4)


def test_it_equals_plain_convolution_as_the_last_layer_of_a_fixed_size():
    image = np.random.default_rng(0).normal(size=(1, CHANNELS, 5, 10)).astype("f")
    model = compiled(rewritten(shape=image.shape, then=lambda node: node))
    np.testing.assert_allclose(model(image)[0], plain_convolution(image), atol=1e-4)


def test_nan_is_not_lost(any_size):
    image = np.zeros((1, CHANNELS, 9, 9), "f")
    image[0, 0, 4, 4] = np.nan
    assert np.isnan(any_size(image)[0][0, :, 3:6, 3:6]).all()


@pytest.mark.parametrize(
    "changes",
    [
        {"strides": [2, 1]},
        {"dilations": [2, 2]},
        {"pads_end": [0, 0]},
        {"auto_pad": "valid", "shape": (1, CHANNELS, 8, 8)},
        {"shape": (2, CHANNELS, 8, 8)},
        {"shape": (-1, CHANNELS, 8, 8)},
        {"weights": WEIGHTS[:64]},
        {"weights": WEIGHTS[:, :, :1]},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_other_convolutions_are_left_alone(changes):
    assert is_direct(rewritten(**changes))
