"""One detector's answer, in each of the ways that exporters lay it out."""

import numpy as np
import pytest

from samesight.decoders.cells import grid
from samesight.decoders.choice import choose, read
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

SETTINGS = Settings(size=Size(256, 256), resize="stretch")
PLACEMENT = place(Size(512, 256), SETTINGS)
CELLS = grid(SETTINGS.size, 1344)
CENTRES = np.hstack([(CELLS[:, :2] + 0.5) * CELLS[:, 2:], CELLS[:, [2, 2]] * 8.0])
CORNERS = np.hstack([CENTRES[:, :2] - CENTRES[:, 2:] / 2, CENTRES[:, :2] + CENTRES[:, 2:] / 2])
SCORES = np.full((1344, 8), 1e-3)
# NMS removes the second, which is the first one's neighbour.
SCORES[[330, 331, 660], [2, 2, 5]] = 0.9, 0.8, 0.7
TABLE = np.hstack([CENTRES, SCORES])[None]
BOXES, BEST, CLASSES = CORNERS[[330, 660]], np.array([0.9, 0.7]), np.array([2, 5])
NOISE = np.random.default_rng(0).normal(size=(1, 1344, 16))
LAYOUTS = {
    "whole": {"a": TABLE.swapaxes(-1, -2)},
    "another table first": {"b": NOISE, "a": TABLE.swapaxes(-1, -2)},
    "a map beside": {"a": TABLE.swapaxes(-1, -2), "road": np.resize(NOISE, (1, 2, 64, 64))},
    "cut": {"a": SCORES[None].swapaxes(-1, -2), "b": CENTRES[None].swapaxes(-1, -2)},
    "corners and scores": {"a": CORNERS[None], "b": SCORES[None]},
    "a row for each anchor": {"a": np.c_[CORNERS, SCORES.max(1), SCORES.argmax(1)][None]},
    "a class for each anchor": {"a": CORNERS[None], "b": SCORES.max(1)[None], "c": SCORES.argmax(1)[None]},
    "rows": {"a": np.c_[BOXES, BEST, CLASSES]},
    "v7's rows": {"a": np.c_[[0, 0], BOXES, CLASSES, BEST]},
    "fractions": {"bboxes": BOXES[None] / 256, "labels": CLASSES[None], "scores": BEST[None]},
    "tensorflow": {
        "detection_boxes": np.tile(BOXES[None, :, [1, 0, 3, 2]] / 256, (1, 2, 1)),
        "detection_classes": np.tile(CLASSES, (1, 2)) * 1.0,
        "detection_scores": np.tile(BEST, (1, 2)),
        "num_detections": np.array([2.0]),
        "raw_detection_boxes": CORNERS[None] / 256,
    },
    "the size first": {"a": np.array([256, 256]), "b": BOXES, "c": CLASSES, "d": BEST},
}


def decoded(outputs, preferred=None):
    return read(choose(outputs, PLACEMENT, SETTINGS, preferred), outputs, PLACEMENT, SETTINGS)


@pytest.mark.parametrize("original", [None, "yolov8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_detections(layout, original):
    found, _ = decoded(LAYOUTS[layout], original)
    np.testing.assert_allclose(found.boxes, BOXES * [2, 1, 2, 1], atol=1e-4)
    assert (found.scores.round(5).tolist(), found.classes.tolist(), found.masks) == ([0.9, 0.7], [2, 5], None)


def test_one_row_is_no_classifier():
    assert decoded({"a": LAYOUTS["v7's rows"]["a"][:1]})[0].classes.tolist() == [2]


@pytest.mark.parametrize(
    ("head", "sound", "faulty"),
    [
        ({"a": np.c_[BOXES, BEST, CLASSES][None]}, NOISE[0, :1], NOISE[0, :1, ::-1]),
        (LAYOUTS["fractions"], np.array([[3, 4]]), np.array([[3, 1]])),
        (LAYOUTS["fractions"], NOISE[:, :2], NOISE[:, :2] * [[1], [0]]),
    ],
)
def test_what_the_decoder_does_not_read_is_kept_to_be_compared(head, sound, faulty):
    first, second = (decoded(head | {"more": values})[1] for values in (sound, faulty))
    assert list(first) == ["more"]
    assert not np.allclose(first["more"], second["more"])
