"""The operators under torch's compiler, `torch.export` and autocast."""

import pytest
import torch

import npu_ops
from npu_ops.fixtures import samples

FEATURES, ROIS = samples.noise(2, 5, 12, 14), samples.rois(7, 2, spread=28, sides=(1, 20))
BOXES, SCORES = samples.boxes(7, spread=30), samples.noise(7)


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = npu_ops.RoIAlignRotated(0.5, 0, 2, 3)

    def forward(self, features, rois, boxes, scores):
        dets, indices = npu_ops.nms_rotated(boxes, scores, 0.2, rois[:, 0], clockwise=False)
        corners = npu_ops.boxes_to_polygons(boxes)
        return (
            self.pool(features, rois),
            npu_ops.mmcv.roi_align_rotated(features, rois, 2, 0.5, 2),
            npu_ops.box_iou_rotated(boxes, rois[:, 1:], "iof"),
            npu_ops.diff_iou_rotated_2d(boxes[None], npu_ops.polygons_to_boxes(corners * 1.1 + 1)[None]),
            dets,
            indices,
        )


def inputs(device, dtype=torch.float32):
    return [each.to(device, dtype, copy=True).requires_grad_() for each in (FEATURES, ROIS, BOXES, SCORES)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_opcheck(device, dtype):
    (features, rois, boxes, scores), operators = inputs(device, dtype), torch.ops.npu_ops
    sampling, grad = (0.5, 0, 2, 3, True, False), features.new_ones(7, 5, 2, 3).requires_grad_()
    for operator, arguments in (
        (
            operators.roi_align_rotated,
            (features.transpose(2, 3).detach().requires_grad_(), rois.detach(), *sampling),
        ),
        (operators.roi_align_rotated_backward, (grad, rois.detach(), [2, 5, 12, 14], *sampling)),
        (operators.box_iou_rotated, (boxes, rois[:, 1:].detach(), False, False)),
        (
            operators.box_iou_rotated_backward,
            (scores.detach(), boxes.detach(), rois[:, 1:].detach(), True, True),
        ),
        (operators.nms_rotated, (boxes.detach(), scores.detach(), 0.2, None)),
    ):
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.manual
def test_they_compile_whole_with_their_gradients(device, backend):
    def with_gradients(head):
        given = inputs(device)
        outputs = head(*given)
        return outputs, torch.autograd.grad(sum(each.sum() for each in outputs[:3]) + outputs[4].sum(), given)

    compiled = torch.compile(Head(), fullgraph=True, dynamic=True, backend=backend)
    torch.testing.assert_close(with_gradients(compiled), with_gradients(Head()), atol=1e-4, rtol=0)


def test_one_export_serves_other_sizes():
    free = torch.export.Dim.DYNAMIC
    shapes = ({2: free, 3: free}, {0: free}, {0: free}, {0: free})
    exported = torch.export.export(Head(), (FEATURES, ROIS, BOXES, SCORES), dynamic_shapes=shapes)
    others = (FEATURES[..., :9, :8], ROIS[:4], BOXES[:4], SCORES[:4])
    torch.testing.assert_close(exported.module()(*others), Head()(*others))


def test_autocast_rounds_no_box(device):
    features, *others = inputs(device)
    with torch.autocast(device, torch.bfloat16):
        found = Head()(features.bfloat16(), *others)
    torch.testing.assert_close(found, Head()(features.bfloat16(), *others), atol=0, rtol=0)
