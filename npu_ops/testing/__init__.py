"""Slow, obvious references for the operators, and a cache for their results."""

from npu_ops.testing.golden import golden_data_cache
from npu_ops.testing.references import (
    reference_iou,
    reference_nms,
    reference_roi_align,
    reference_roi_align_backward,
)

__all__ = [
    "golden_data_cache",
    "reference_iou",
    "reference_nms",
    "reference_roi_align",
    "reference_roi_align_backward",
]
