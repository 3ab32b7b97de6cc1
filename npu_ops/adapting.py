"""What the adapters to mmcv and Detectron2 share."""

from collections.abc import Sequence

import torch
from torch import Tensor

from npu_ops.arguments import BadArgument

OutputSize = int | Sequence[int]


def pooled_size(output_size: OutputSize) -> tuple[int, int]:
    sides = tuple(output_size) if isinstance(output_size, Sequence) else (output_size, output_size)
    if len(sides) != 2:
        raise BadArgument(f"output_size is {output_size}. Give a side, or a height and a width.")
    return sides[0], sides[1]


def their_threshold(boxes: Tensor, iou_threshold: float) -> float:
    """On the CPU, both libraries also suppress a box whose IoU equals the threshold."""
    if not isinstance(boxes, Tensor) or not boxes.is_cpu:
        return iou_threshold
    precision = torch.finfo(torch.float64 if boxes.dtype == torch.float64 else torch.float32)
    return iou_threshold * (1 - precision.eps) - precision.tiny
