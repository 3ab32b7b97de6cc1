import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.decoders.keypoints import HEATMAPS, REGRESSED, SIMCC
from samesight.decoders.scores import sigmoid, softmax
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size

# An image of 384x256, halved and padded above and below.
PLACEMENT = Placement(Size(384, 256), Size(192, 128), Size(192, 256), (0, 64))
RANDOM = np.random.default_rng(0)
IN_INPUT = (
    (95, 130) + (70, 55) * np.sin(np.arange(468)[:, None] * (0.3, 0.4)) + RANDOM.uniform(-4, 4, (468, 2))
)
IN_IMAGE, FRACTIONS = (IN_INPUT - (0, 64)) * 2, IN_INPUT / (192, 256)
SCORES = RANDOM.uniform(0.4, 0.9, 468)
DECODERS = {"regressed": REGRESSED, "heatmaps": HEATMAPS, "simcc": SIMCC}


def recognised(outputs, layout="nchw"):
    return [
        name for name, own in DECODERS.items() if own.recognises(outputs, PLACEMENT, Settings(layout=layout))
    ]


def decoded(name, outputs, layout="nchw"):
    assert recognised(outputs, layout) == [name]
    assert DECODERS[name].fits(outputs)
    return DECODERS[name].decode(outputs, PLACEMENT, Settings(layout=layout)).points


def heatmaps(places, peaks):
    ys, xs = np.mgrid[:64, :48]
    xs, ys = xs - places[:, 0, None, None] / 4, ys - places[:, 1, None, None] / 4
    return (peaks[:, None, None] * np.exp(-(xs**2 + ys**2) / 8))[None].astype("f")


def mediapipe(count, *columns):
    return np.column_stack([IN_INPUT[:count], *(np.full(count, value) for value in columns)]).reshape(1, -1)


@pytest.mark.parametrize(
    ("outputs", "count", "scores"),
    [
        ({"out": np.c_[FRACTIONS[:17, ::-1], SCORES[:17]][None, None]}, 17, SCORES[:17]),
        ({"out": np.c_[IN_INPUT[:17], SCORES[:17]][None]}, 17, SCORES[:17]),
        ({"out": FRACTIONS[None, :21]}, 21, 1),
        ({"out": FRACTIONS[:98].reshape(1, -1)}, 98, 1),
        ({"scores": SCORES[None, :12], "keypoints": IN_INPUT[None, :12]}, 12, SCORES[:12]),
        ({"a": mediapipe(468, -9)[None, None], "b": np.zeros((1, 1, 1, 1))}, 468, 0.5),
        (
            {
                "d": mediapipe(21, 0) / 2000,
                "c": np.ones((1, 1)),
                "b": np.full((1, 1), 0.8),
                "a": mediapipe(21, 0.5),
            },
            21,
            0.8,
        ),
        ({"a": mediapipe(39, -9, 0, 5), "b": np.full((1, 1), 0.8), "c": np.zeros((1, 64, 64, 39))}, 33, 0.4),
    ],
    ids=["movenet", "pixels", "fractions", "flat", "scores-apart", "face-mesh", "hand", "blazepose"],
)
def test_regressed_points_come_back_to_the_image(outputs, count, scores):
    points = decoded("regressed", outputs)
    assert points[:, :2] == pytest.approx(IN_IMAGE[:count])
    assert points[:, 2] == pytest.approx(scores)


@given(st.integers(0, 400), st.sampled_from(["nchw", "nhwc"]), st.booleans())
def test_a_peak_is_found_within_a_quarter_of_a_cell(start, layout, channels_last):
    rows = slice(start, start + 17)
    heat = heatmaps(IN_INPUT[rows], SCORES[rows])
    points = decoded("heatmaps", {"out": heat.transpose(0, 2, 3, 1) if channels_last else heat}, layout)
    assert np.abs(points[:, :2] - IN_IMAGE[rows]).max() <= 2 + 1e-3
    assert points[:, 2] == pytest.approx(SCORES[rows], rel=0.07)


def test_posenet_adds_its_offsets():
    heat, offsets = np.full((1, 5, 4, 17), -9.0), np.zeros((1, 5, 4, 34))
    heat[0, 2, 1], offsets[0, 2, 1] = 0, [3] * 17 + [-5] * 17
    points = decoded("heatmaps", {"heat": heat, "offsets": offsets, "limbs": np.zeros((1, 5, 4, 32))}, "nhwc")
    assert points[4] == pytest.approx([2 * (191 / 3 - 5), 2 * (255 / 2 + 3 - 64), 0.5])


@pytest.mark.parametrize("order", [1, -1])
def test_simcc_takes_the_best_bins_and_the_lower_score(order):
    axes = [
        peak * np.exp(-((np.arange(2 * side) - 2 * IN_INPUT[:17, axis, None]) ** 2) / 50)[None]
        for axis, (side, peak) in enumerate([(192, 0.9), (256, 0.6)])
    ]
    points = decoded("simcc", dict(zip("ab", axes[::order], strict=True)))
    assert np.abs(points[:, :2] - IN_IMAGE[:17]).max() <= 0.5
    assert points[:, 2] == pytest.approx(0.6, abs=0.01)


def test_nan_in_a_heatmap_shows_in_its_point():
    heat = heatmaps(IN_INPUT[:17], SCORES[:17])
    heat[0, 3, 0, 0] = np.nan
    points = HEATMAPS.decode({"out": heat}, PLACEMENT, Settings()).points
    assert np.flatnonzero(np.isnan(points).any(axis=1)).tolist() == [3]


def segmentation(classes):
    logits = RANDOM.normal(-6, 1, (64, 48, classes))
    logits[..., 0] += 12
    logits[20:40, 10:30, :2] += -12, 12
    return logits


@pytest.mark.parametrize(
    "output",
    [
        segmentation(17).transpose(2, 0, 1)[None],
        softmax(segmentation(21)).transpose(2, 0, 1)[None],
        sigmoid(segmentation(18))[..., 1:].transpose(2, 0, 1)[None],
        RANDOM.normal(0, 1, (1, 256, 64, 48)).clip(0),
        RANDOM.normal(0, 3, (1, 196)),
        softmax(RANDOM.normal(0, 3, (1, 196))),
        softmax(RANDOM.normal(0, 1, (1, 26, 3))),
        RANDOM.uniform(0, 1, (1, 4420, 2)),
        RANDOM.uniform(0, 1, (1, 10)),
    ],
)
def test_other_models_are_not_taken_for_keypoints(output):
    assert recognised({"out": output}) == []


def test_depth_is_weighed_as_a_raw_output_and_places_are_not():
    assert REGRESSED.raw({"a": mediapipe(21, -7)})["a"].ravel().tolist() == [-7] * 21
    assert REGRESSED.raw({"a": np.full((1, 1, 17, 3), 0.5)})["a"].size == 0


def test_as_many_labels_as_a_face_has_coordinates_are_no_face():
    assert recognised({"y": sigmoid(RANDOM.normal(size=(1, 196)))}) == []
