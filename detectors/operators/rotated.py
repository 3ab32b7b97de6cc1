"""NMS and RoIAlign for rotated boxes, on any device: `npu_ops` behind torch operators whose shapes are fixed."""

import math

import torch
from torch import Tensor

from detectors.operators.cpu import LIBRARY, channels_first, nms_shape, roi_align_shape
from detectors.operators.interface import Operators
from npu_ops.detectron2 import batched_nms_rotated, roi_align_rotated

LIBRARY.define("rotated_nms(Tensor boxes, Tensor scores, float threshold, int limit) -> Tensor")
LIBRARY.define(
    "rotated_roi_align(Tensor[] levels, Tensor boxes, Tensor places, float[] scales, int size, "
    "int sampling_ratio, bool aligned) -> Tensor"
)


def nms(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    """It keeps all the survivors, also those past the limit."""
    flat = scores.flatten()
    rows = (flat > -math.inf).nonzero()[:, 0]
    kept = rows[
        batched_nms_rotated(boxes.flatten(0, 1)[rows], flat[rows], rows // scores.shape[1], threshold)
    ]
    return torch.full_like(flat, -math.inf).index_put((kept,), flat[kept]).view_as(scores)


def roi_align(
    levels: list[Tensor],
    boxes: Tensor,
    places: Tensor,
    scales: list[float],
    size: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """levels and the result are NHWC. Detectron2 has no unaligned way to pool a rotated box."""
    rois = torch.cat([places[:, :1].float(), boxes], 1)
    # A box that is not finite has no level, and must still get its row.
    own_levels = places[:, 1].clamp(0, len(levels) - 1)
    pooled = levels[0].new_empty(boxes.shape[0], size, size, levels[0].shape[3])
    for index, (level, scale) in enumerate(zip(levels, scales, strict=True)):
        rows = (own_levels == index).nonzero()[:, 0]
        own = roi_align_rotated(level.permute(0, 3, 1, 2), rois[rows], size, scale, sampling_ratio)
        pooled[rows] = own.permute(0, 2, 3, 1)
    return pooled


for _name, _kernel, _shape in (
    ("rotated_nms", nms, nms_shape),
    ("rotated_roi_align", roi_align, roi_align_shape),
):
    LIBRARY.impl(_name, _kernel, "CompositeExplicitAutograd")
    LIBRARY.impl(_name, _shape, "Meta")

OPERATORS = Operators(torch.ops.detectors.rotated_nms, channels_first(torch.ops.detectors.rotated_roi_align))
OPEN = Operators(nms, channels_first(roi_align))
"""For the ONNX exporter, which sees through them to what `npu_ops` writes in standard operators."""
