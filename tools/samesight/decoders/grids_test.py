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
