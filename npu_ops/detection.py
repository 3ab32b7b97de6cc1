"""Every operator, in the module where mx_driving has them."""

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
