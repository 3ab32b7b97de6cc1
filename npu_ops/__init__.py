"""Operators on rotated boxes, for the CPU, CUDA and Ascend. See docs/rotated.md."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from npu_ops.conversion import boxes_to_polygons, convert_boxes, polygons_to_boxes
    from npu_ops.iou import box_iou_rotated, diff_iou_rotated_2d
    from npu_ops.nms import nms_rotated
    from npu_ops.roi_align import RoIAlignRotated, RoIAlignRotatedFunction, roi_align_rotated

__all__ = [
    "RoIAlignRotated",
    "RoIAlignRotatedFunction",
    "box_iou_rotated",
    "boxes_to_polygons",
    "convert_boxes",
    "diff_iou_rotated_2d",
    "nms_rotated",
    "polygons_to_boxes",
    "roi_align_rotated",
]

_MODULES = ("detection", "detectron2", "mmcv", "testing")


def __getattr__(name: str) -> Any:
    if name not in (*__all__, *_MODULES):
        raise AttributeError(f"module 'npu_ops' has no attribute {name!r}")
    from samesight.plugin import require

    require("torch", "rotated")
    return (
        import_module(f"npu_ops.{name}")
        if name in _MODULES
        else getattr(import_module("npu_ops.detection"), name)
    )


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]


# The harness uses the kernels without torch. Where torch is in use, `torch.export.load` and the compiler find the
# operators in place.
if sys.modules.get("torch"):
    globals().update({name: __getattr__(name) for name in __all__})
