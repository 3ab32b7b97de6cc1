"""The operators in plain torch, for any device."""

from functools import partial

from npu_ops.devices import suppression
from npu_ops.devices.plain_overlaps import overlaps
from npu_ops.devices.plain_roi_align import roi_align, roi_align_backward

__all__ = ["overlaps", "roi_align", "roi_align_backward", "survivors"]

survivors = partial(suppression.survivors, overlaps)
