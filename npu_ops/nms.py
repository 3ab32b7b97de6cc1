"""Non-maximum suppression of rotated boxes."""

import math

import torch
from torch import Tensor

from npu_ops.arguments import (
    BadArgument,
    as_rows,
    check_one_device,
    check_threshold,
    described,
    turned,
    working_type,
)
from npu_ops.devices import backend
from npu_ops.registration import operator


def _check(boxes: Tensor, scores: Tensor, labels: Tensor | None) -> None:
    count = as_rows("boxes", boxes).shape[0]
    for name, values in (("scores", scores), *([] if labels is None else [("labels", labels)])):
        if not isinstance(values, Tensor) or values.shape != (count,):
            raise BadArgument(f"{name} is {described(values)}. Give a tensor of [{count}], one for each box.")
    check_one_device(boxes=boxes, scores=scores, labels=labels)


def _kept_shape(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _kept(boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None) -> Tensor:
    _check(boxes, scores, labels)
    check_threshold(iou_threshold)
    # torch sorts NaN above every number, which would let it suppress real boxes.
    order = scores.nan_to_num(-math.inf, math.inf, -math.inf).argsort(descending=True, stable=True)
    if not len(order):
        return order
    if labels is None:
        groups, ranks = torch.zeros_like(order), torch.arange(len(order), device=order.device)
    else:
        groups, ranks = labels[order].sort(stable=True)
    ranked = boxes[order[ranks]].to(working_type(boxes.dtype))
    kept = torch.empty_like(order, dtype=torch.bool)
    kept[ranks] = backend(boxes.device.type).survivors(ranked, groups, iou_threshold)
    return order[kept]


_KEPT = operator(
    "nms_rotated(Tensor boxes, Tensor scores, float iou_threshold, Tensor? labels) -> Tensor",
    _kept,
    _kept_shape,
)


def nms_rotated(
    boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    """The kept boxes with their scores, (k, 6), and their indices, best first.

    A box falls to a kept one of its label whose IoU with it is above the threshold. Of equal scores, the earlier wins.
    """
    boxes = as_rows("boxes", boxes)
    _check(boxes, scores, labels)
    indices = _KEPT(turned(boxes.detach(), 1 if clockwise else -1), scores.detach(), iou_threshold, labels)
    return torch.cat([boxes[indices], scores[indices][:, None]], 1), indices
