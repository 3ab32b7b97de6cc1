import numpy as np
import pytest

from samesight.decoders.choice import decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size
from samesight.tasks.detections import masks

BOXES = np.array([[0, 0, 5, 5], [2, 1, 6, 5], [1, 1, 2, 2]], np.float32)
LABELS, SCORES = np.array([1, 2, 3]), np.array([0.25, 0.75, 0.01], np.float32)
HALVED = Settings(size=Size(10, 8), resize="stretch")


def read(outputs):
    return decode("torchvision", outputs, place(Size(20, 16), HALVED), HALVED)


@pytest.mark.parametrize(
    "outputs",
    [
        {"scores": SCORES, "boxes": BOXES, "labels": LABELS},
        {"pred_boxes": BOXES[None], "pred_classes": LABELS[None].astype(float), "scores": SCORES[None]},
        {"2801": BOXES, "2802": LABELS, "2803": SCORES},
        {"2801": BOXES, "2802": SCORES, "2803": LABELS},
    ],
)
def test_outputs_are_found_by_name_or_order(outputs):
    found = read(outputs)
    assert found.boxes.tolist() == [[4, 2, 12, 10], [0, 0, 10, 10]]
    assert (found.classes.tolist(), found.scores.tolist()) == ([2, 1], [0.75, 0.25])


@pytest.mark.parametrize(
    ("shape", "filled", "rows", "columns"),
    [((8, 10), np.s_[:, 3:], (0, 15), (6, 19)), ((28, 28), np.s_[:14], (2, 5), (4, 11))],
    ids=["over the input", "over the box"],
)
def test_a_mask_lands_on_the_images_pixels(shape, filled, rows, columns):
    planes = np.zeros((3, 1, *shape), np.float32)
    planes[1, 0][filled] = 1
    found = read({"boxes": BOXES, "labels": LABELS, "scores": SCORES, "masks": planes})
    expected = np.zeros((16, 20), bool)
    expected[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1] = True
    np.testing.assert_array_equal(masks.decode(found.masks[0]), expected)
    assert not masks.decode(found.masks[1]).any()


def test_keypoints_are_not_taken_for_scores():
    outputs = {"boxes": BOXES, "labels": LABELS, "scores": SCORES, "keypoints_scores": np.ones((3, 17))}
    assert read(outputs).scores.tolist() == [0.75, 0.25]


def test_a_score_that_is_nan_is_kept():
    found = read({"boxes": BOXES, "labels": LABELS, "scores": np.array([0, 0, np.nan])})
    assert found.classes.tolist() == [3]
