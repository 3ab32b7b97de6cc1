import math

import pytest
import torch

from detectors import Instances
from detectors.structures import Boxes, RotatedBoxes
from samesight import SamesightError


@pytest.fixture
def found():
    boxes = Boxes([[0, 0, 4, 2], [-2, 1, 6, 9], [3, 3, 3, 5]])
    return Instances((8, 5), pred_boxes=boxes, scores=torch.tensor([0.9, 0.5, 0.7]), names=["a", "b", "c"])


def test_boxes_are_measured_scaled_and_clipped(found):
    boxes = found.pred_boxes.clone()
    assert (boxes.area().tolist(), boxes.nonempty().tolist()) == ([8, 64, 0], [True, True, False])
    assert boxes.get_centers()[1].tolist() == [2, 5]
    boxes.scale(2, 1)
    boxes.clip(found.image_size)
    assert [box.tolist() for box in boxes[:2]] == [[0, 0, 5, 2], [0, 1, 5, 8]]
    assert found.pred_boxes[1].tensor.tolist() == [[-2, 1, 6, 9]]


def test_only_a_box_that_is_nearly_upright_is_clipped():
    boxes = RotatedBoxes([[0, 4, 4, 2, 0.5], [0, 4, 4, 2, 390]])
    boxes.clip((8, 8))
    assert boxes.tensor.tolist() == [[1, 4, 2, 2, 0.5], [0, 4, 4, 2, 30]]
    turned = Instances((8, 8), pred_boxes=boxes, scores=torch.ones(2), pred_classes=torch.zeros(2))
    assert turned.detections().boxes[1, 4] == pytest.approx(-math.pi / 6)


def test_instances_are_filtered_changed_and_joined(found):
    joined = Instances.cat([found[found.scores > 0.6], found[1], found[found.scores > 1]])
    assert (joined.names, joined.pred_boxes.area().tolist()) == (["a", "c", "b"], [8, 0, 64])
    joined.remove("names")
    joined.set("ids", torch.arange(3))
    assert list(joined.to("cpu").get_fields()) == ["pred_boxes", "scores", "ids"]
    with pytest.raises(SamesightError, match="one length"):
        joined.set("ids", [1])
    with pytest.raises(SamesightError, match="same fields"):
        Instances.cat([found, joined])
    with pytest.raises(KeyError, match="DefaultPredictor"):
        found["instances"]
