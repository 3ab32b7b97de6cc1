import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import expit, softmax

from samesight.decoders.dense import DEPTH, IMAGE, MATTE
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

DECODERS = {"depth": DEPTH, "matte": MATTE, "image": IMAGE}
SQUARE = Settings(size=Size(64, 64), resize="stretch")


def fields(seed, channels=1, side=64, sigma=4):
    smooth = gaussian_filter(
        np.random.default_rng(seed).normal(size=(1, channels, side, side)), sigma, axes=(2, 3)
    )
    return (smooth / smooth.std()).astype(np.float32)


def photograph(seed, side=64):
    return (0.5 + 0.15 * fields(seed, 1, side, 1) + 0.05 * fields(seed + 1, 3, side)).clip(0, 1)


def competing(seed):
    scores = 4 * fields(seed, 3)
    return scores - scores.mean(axis=1, keepdims=True)


MODELS = {
    "a matte": (lambda seed: {"y": expit(9 * fields(seed) - 5)}, "matte"),
    "an empty matte, channels last": (
        lambda seed: {"y": expit(fields(seed) - 20).reshape(1, 64, 64, 1)},
        "matte",
    ),
    "a map of text with no other axes": (lambda seed: {"y": expit(40 * fields(seed) - 60)[0, 0]}, "matte"),
    "a matte's logits": (lambda seed: {"y": 6 * fields(seed) - 3}, "matte"),
    "a matte and its stages": (
        lambda seed: {k: expit(9 * fields(seed + i) - 5) for i, k in enumerate("abc")},
        "matte",
    ),
    "a matte beside a foreground": (
        lambda seed: {"fgr": photograph(seed), "pha": expit(fields(seed))},
        "matte",
    ),
    "metres at a quarter of the size": (lambda seed: {"y": np.exp(1 + fields(seed, side=16) / 2)}, "depth"),
    "disparity with a sky of zeros": (lambda seed: {"y": (300 * fields(seed) + 200).clip(0)[0]}, "depth"),
    "disparity after a sigmoid": (lambda seed: {"y": expit(fields(seed) - 1)}, "depth"),
    "log depth by its name": (lambda seed: {"predicted_depth": 3 * fields(seed)[0]}, "depth"),
    "a denoiser": (lambda seed: {"y": photograph(seed)}, "image"),
    "a denoiser of -1 to 1": (lambda seed: {"y": np.moveaxis(2 * photograph(seed) - 1, 1, 3)}, "image"),
    "a denoiser of 0 to 255": (lambda seed: {"y": 255 * photograph(seed)}, "image"),
    "an upscaler": (lambda seed: {"y": photograph(seed, 128)}, "image"),
    "logits of three classes": (lambda seed: {"y": competing(seed)}, None),
    "probabilities of three classes": (lambda seed: {"y": softmax(competing(seed), axis=1)}, None),
    "three masks": (lambda seed: {"y": expit(4 * competing(seed) - 9)}, None),
    "one class's faint logits": (lambda seed: {"logits": fields(seed) / 5 + 0.5}, None),
    "class ids": (lambda seed: {"y": competing(seed).argmax(axis=1)}, None),
    "a heatmap": (lambda seed: {"y": expit(4 * fields(seed, side=16, sigma=1) - 12)}, None),
    "heatmaps": (lambda seed: {"y": expit(fields(seed, 17))}, None),
    "features": (lambda seed: {"y": fields(seed, 3, 32).clip(0)}, None),
    "tokens": (lambda seed: {"y": fields(seed, sigma=0)[0]}, None),
    "rows of boxes": (lambda seed: {"y": np.abs(fields(seed)[0, :, :, :20])}, None),
    "a map beside scores": (lambda seed: {"y": expit(9 * fields(seed)), "z": np.ones((1, 9))}, None),
}


def recognised(outputs, settings=SQUARE):
    placement = place(Size(200, 100), settings)
    return [name for name, decoder in DECODERS.items() if decoder.recognises(outputs, placement, settings)]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gets_one_decoder_on_any_image(name):
    outputs, wanted = MODELS[name]
    assert [recognised(outputs(seed)) for seed in range(8)] == [[wanted] if wanted else []] * 8


@pytest.mark.parametrize(
    ("plane", "wanted"),
    [
        (photograph(0, 192)[:, :1], "image"),
        (np.ones((1, 1, 192, 192)), "image"),
        (photograph(0)[:, :1], "image"),
        (expit(9 * fields(0) - 5), "matte"),
    ],
)
def test_a_gray_input_may_give_an_image_or_a_matte(plane, wanted):
    assert recognised({"y": plane}, Settings(size=Size(64, 64), resize="stretch", channels="gray")) == [
        wanted
    ]


@pytest.mark.parametrize("shape", [(1, 1, 32, 32), (1, 32, 32, 1), (1, 32, 32), (32, 32)])
@pytest.mark.parametrize(("position", "rows"), [("centre", slice(8, 24)), ("top-left", slice(16))])
def test_the_padding_is_cut_away_in_any_layout(shape, position, rows):
    settings, plane = (
        Settings(size=Size(64, 64), resize="letterbox", pad_position=position),
        fields(0, side=32),
    )
    found = DEPTH.decode({"y": plane.reshape(shape)}, place(Size(200, 100), settings), settings)
    np.testing.assert_array_equal(found.values, plane[0, 0, rows])
    assert found.window == (0, 0, 1, 1)


def test_a_crop_says_what_it_covers():
    settings = Settings(size=Size(64, 64), resize="crop")
    assert MATTE.decode({"y": fields(0)}, place(Size(200, 100), settings), settings).window == (
        0.25,
        0,
        0.75,
        1,
    )


def test_an_image_comes_out_in_the_order_that_it_went_in():
    settings, image = Settings(channels="bgr"), photograph(0)
    found = IMAGE.decode({"y": image[:, ::-1]}, place(Size(64, 64), settings), settings)
    np.testing.assert_array_equal(found.values, np.moveaxis(image[0], 0, 2))


def test_the_outputs_that_are_not_read_are_compared_raw():
    assert list(MATTE.raw({"coarse": fields(0, side=16), "fine": fields(0), "z": np.ones(3)})) == [
        "coarse",
        "z",
    ]
