import json

import pytest
import torch

from npu_ops import box_iou_rotated
from npu_ops.fixtures.paths import FAST, taking
from npu_ops.testing import reference_iou


@pytest.mark.parametrize("path", FAST)
def test_the_pairs_that_other_kernels_get_wrong(path, public_data):
    for case in json.loads((public_data / "data/rotated_iou.json").read_text())["cases"]:
        assert reference_iou(case["a"], case["b"]) == pytest.approx(case["iou"], abs=1e-9)
        with taking(path) as device:
            boxes = torch.tensor([case["a"], case["b"]], device=device)
            found = box_iou_rotated(boxes, boxes.flip(0), aligned=True)
        assert found.tolist() == pytest.approx([case["iou"]] * 2, abs=1e-7), case["case"]
