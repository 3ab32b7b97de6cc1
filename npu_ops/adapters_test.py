import json

import pytest
import torch

import npu_ops
from npu_ops.benchmarks.calls import perform
from npu_ops.fixtures import samples
from npu_ops.fixtures.peer_calls import RECORDED, digest, peer_calls


@pytest.mark.parametrize("peer", ["mmcv", "detectron2"])
def test_each_call_gives_what_the_real_library_gave(peer):
    for call, recorded in zip(peer_calls()[peer], json.loads(RECORDED.read_text())[peer], strict=True):
        assert digest(perform(getattr(npu_ops, peer), call)[0]) == pytest.approx(recorded, abs=2e-5), call[0]


def test_the_layers_take_their_libraries_arguments():
    features, rois = samples.noise(2, 3, 9, 9), samples.rois(4, 2, spread=18, sides=(2, 12))
    expected = npu_ops.roi_align_rotated(features, rois, 0.5, 2, 3, 3)
    for layer in (
        npu_ops.mmcv.RoIAlignRotated(3, 0.5, 2),
        npu_ops.mmcv.RoIAlignRotated(out_size=[3, 3], spatial_scale=0.5, sample_num=2),
    ):
        assert torch.equal(layer(features, rois), expected)
        assert "output_size=(3, 3)" in repr(layer)
    layer = npu_ops.detectron2.ROIAlignRotated((3, 3), 0.5, 2)
    torch.testing.assert_close(layer(features, torch.cat([rois[:, :5], rois[:, 5:].rad2deg()], 1)), expected)


def test_detectron2s_right_angle_is_exact_for_a_thin_box():
    boxes = torch.tensor([[0, 0, 3000, 1e-3, 0], [0, 0, 1e-3, 3000, 90]])
    assert npu_ops.detectron2.pairwise_iou_rotated(boxes, boxes).flatten().tolist() == pytest.approx([1] * 4)
