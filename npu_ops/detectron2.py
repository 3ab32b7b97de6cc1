"""The operators under the names and arguments of `detectron2.layers`. Angles are degrees, anticlockwise."""

import math

import torch
from torch import Tensor, nn

from npu_ops import iou, nms, roi_align
from npu_ops.adapting import OutputSize, pooled_size, their_threshold
from npu_ops.arguments import BOX, as_rows, described_by, finest_type, turned, working_type

__all__ = [
    "ROIAlignRotated",
    "batched_nms_rotated",
    "nms_rotated",
    "pairwise_iou_rotated",
    "roi_align_rotated",
]

_DEGREE = math.pi / 180


def _clockwise(boxes: Tensor) -> Tensor:
    """An angle rounded to float32 again would move the ends of a thin box by more than its IoU allows."""
    return turned(boxes.to(finest_type(boxes.device)), -_DEGREE)


def pairwise_iou_rotated(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    boxes1, boxes2 = as_rows("boxes1", boxes1), as_rows("boxes2", boxes2)
    found = iou.box_iou_rotated(_clockwise(boxes1), _clockwise(boxes2))
    return found.to(torch.promote_types(boxes1.dtype, boxes2.dtype))


def batched_nms_rotated(boxes: Tensor, scores: Tensor, idxs: Tensor | None, iou_threshold: float) -> Tensor:
    boxes = as_rows("boxes", boxes)
    return nms.nms_rotated(_clockwise(boxes), scores, their_threshold(boxes, iou_threshold), idxs)[1]


def nms_rotated(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    return batched_nms_rotated(boxes, scores, None, iou_threshold)


def roi_align_rotated(
    input: Tensor, roi: Tensor, output_size: OutputSize, spatial_scale: float, sampling_ratio: int
) -> Tensor:
    rois = as_rows("rois", roi, f"batch index, {BOX}")
    rois = turned(rois.to(working_type(rois.dtype)), _DEGREE)
    return roi_align.roi_align_rotated(
        input, rois, spatial_scale, max(sampling_ratio, 0), *pooled_size(output_size)
    )


class ROIAlignRotated(nn.Module):
    def __init__(self, output_size: OutputSize, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__()
        self.output_size, self.spatial_scale, self.sampling_ratio = output_size, spatial_scale, sampling_ratio

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        return roi_align_rotated(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio)

    def extra_repr(self) -> str:
        return described_by(self, "output_size", "spatial_scale", "sampling_ratio")
