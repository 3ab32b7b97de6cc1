import numpy as np
import pytest

from samesight import SamesightError
from samesight.decoders.choice import choose, decode
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size

SETTINGS = Settings(size=Size(64, 64), resize="letterbox", pad_position="top-left")
PLACEMENT = place(Size(128, 96), SETTINGS)
# The second cell of the second row at a stride of 16, after the 64 cells of stride 8.
ROW = 64 + 4 + 1


def test_yolox_s_boxes_are_offsets_and_logarithms_in_strides():
    table = np.zeros((1, 84, 8), np.float32)
    table[0, ROW] = [0.5, 0.25, np.log(2), 0, 0.8, 0, 0.5, 0]
    found = decode("yolox", {"output": table}, PLACEMENT, SETTINGS)
    assert [*found.boxes[0], *found.scores, *found.classes] == pytest.approx([16, 24, 80, 56, 0.4, 1])
    with pytest.raises(SamesightError, match="no grid"):
        decode("yolox", {"output": table[:, 1:]}, PLACEMENT, SETTINGS)


def test_nanodet_s_edges_are_the_means_of_distributions():
    outputs = {
        f"{kind}_pred_stride_{stride}": np.zeros((1, (64 // stride) ** 2, width), np.float32)
        for stride in (32, 8, 16)
        for kind, width in (("cls", 3), ("dis", 32))
    }
    outputs["cls_pred_stride_16"][0, 5, 2] = 0.7
    outputs["dis_pred_stride_16"][0, 5, [1, 8, 9, 18, 25]] = 30
    assert choose(outputs, PLACEMENT, SETTINGS) == "nanodet"
    found = decode("nanodet", outputs, PLACEMENT, SETTINGS)
    assert [*found.boxes[0], *found.scores, *found.classes] == pytest.approx([16, 32, 112, 80, 0.7, 2])


def test_nanodet_plus_measures_from_the_cell_s_corner_and_keeps_every_class():
    table = np.zeros((1, 85, 3 + 32), np.float32)
    table[0, ROW, :3], table[0, ROW, [4, 11, 20, 28]] = [0.3, 0, 0.7], 30
    assert choose({"output": table}, PLACEMENT, SETTINGS) == "nanodet"
    found = decode("nanodet", {"output": table}, PLACEMENT, SETTINGS)
    assert found.classes.tolist() == [2, 0]
    assert found.boxes.ravel() == pytest.approx([0, 32, 64, 64] * 2, abs=1e-6)


def test_yunet_is_read_whatever_the_names_and_the_order_of_its_outputs():
    outputs = {
        f"{index}/{stride}": np.zeros((1, (64 // stride) ** 2, width), np.float32)
        for index, width in enumerate((10, 1, 4, 1))
        for stride in (32, 8, 16)
    }
    for index, values in enumerate(([0, 0, 1, 0.5] * 2 + [0.25, 0], 0.9, [0.5, 0.25, np.log(2), 0], 0.4)):
        outputs[f"{index}/16"][0, 5] = values
    assert choose(outputs, PLACEMENT, SETTINGS) == "yunet"
    found = decode("yunet", outputs, PLACEMENT, SETTINGS)
    assert [*found.boxes[0], *found.scores] == pytest.approx([16, 24, 80, 56, 0.6])
    assert found.keypoints[0, :, :2].tolist() == [[32, 32], [64, 48], [32, 32], [64, 48], [40, 32]]


def test_yolov5_s_undecoded_head_is_read_with_its_anchors_or_not_at_all():
    table = np.full((1, 3 * 84, 7), 0.5, np.float32)
    table[0, :, 2:4] += np.sin(np.arange(3 * 84) / 5)[:, None] / 10
    table[0, :, 4:] = 0
    # The second anchor of stride 16, which is 62 by 45.
    table[0, 3 * 64 + 16 + 5] = [0.5, 0.75, 0.25, 0.25, 0.8, 0, 0.5]
    assert choose({"output": table}, PLACEMENT, SETTINGS) == "yolov5-cells"
    found = decode("yolov5-cells", {"output": table}, PLACEMENT, SETTINGS)
    expected = [48 - 15.5, 64 - 11.25, 48 + 15.5, 64 + 11.25, 0.4, 1]
    assert [*found.boxes[0], *found.scores, *found.classes] == pytest.approx(expected)
    table[0, :, 2:4] = np.tile([[0.3], [0.5], [0.7]], (84, 2))
    assert choose({"output": table}, PLACEMENT, SETTINGS) == "tensors"
    with pytest.raises(SamesightError, match="not YOLOv5's anchors"):
        decode("yolov5-cells", {"output": table[:, 1:]}, PLACEMENT, SETTINGS)
