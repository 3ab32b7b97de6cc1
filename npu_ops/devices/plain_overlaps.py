"""Rotated IoU in plain torch, by the method of kernels/geometry.h."""

import torch
from torch import Tensor

from npu_ops.arguments import finest_type

_BLOCK_PAIRS = 2**20


def has_area(boxes: Tensor) -> Tensor:
    return boxes.isfinite().all(-1) & (boxes[..., 2:4] > 0).all(-1)


def overlaps(first: Tensor, second: Tensor, of_first: bool, aligned: bool) -> Tensor:
    dtype = first.dtype
    first, second = (boxes.to(finest_type(boxes.device)) for boxes in (first, second))
    if aligned:
        return _overlap(first, second, of_first).to(dtype)
    found = first.new_zeros(len(first), len(second), dtype=dtype)
    radii, step = second[:, 2:4].sum(1) / 2, max(_BLOCK_PAIRS // len(second), 1)
    for start in range(0, len(first), step):
        block = first[start : start + step]
        distances = (block[:, None, :2] - second[:, :2]).abs().amax(2)
        rows, columns = (distances <= block[:, None, 2:4].sum(2) / 2 + radii).nonzero().unbind(1)
        found[start + rows, columns] = _overlap(block[rows], second[columns], of_first).to(dtype)
    return found


def pose(square: Tensor, box: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The box's centre, half width and half height, where the other is [-1, 1] x [-1, 1]. Each is (2, n)."""
    cos, sin, own_cos, own_sin = square[:, 4].cos(), square[:, 4].sin(), box[:, 4].cos(), box[:, 4].sin()
    parallel = square[:, 4] == box[:, 4]
    along, aside = (cos * own_cos + sin * own_sin).masked_fill(parallel, 1), cos * own_sin - sin * own_cos
    (dx, dy), sides = (box[:, :2] - square[:, :2]).unbind(1), square[:, 2:4].T
    return (
        torch.stack([dx * cos + dy * sin, dy * cos - dx * sin]) / sides * 2,
        torch.stack([along, aside]) * box[:, 2] / sides,
        torch.stack([-aside, along]) * box[:, 3] / sides,
    )


def _overlap(first: Tensor, second: Tensor, of_first: bool) -> Tensor:
    centre, width, height = pose(first, second)
    x0, y0 = torch.stack(
        [centre + u * width + v * height for u, v in ((-1, -1), (-1, 1), (1, 1), (1, -1))], 1
    )
    x1, y1 = x0.roll(-1, 0), y0.roll(-1, 0)
    start, end, slope = x0.clamp(-1, 1), x1.clamp(-1, 1), (y1 - y0) / (x1 - x0)
    y_start, y_end = y0 + (start - x0) * slope, y0 + (end - x0) * slope
    low, high = y_start.minimum(y_end), y_start.maximum(y_end)
    bottom, top = low.clamp(-1, 1), high.clamp(-1, 1)
    above, below = (high - low.clamp(min=1)).clamp(min=0), (high.clamp(max=-1) - low).clamp(min=0)
    mean = torch.where(
        bottom == top, top, ((top - bottom) * (top + bottom) / 2 + above - below) / (high - low)
    )
    integral = ((end - start) * mean).masked_fill(start == end, 0).sum(0)
    area = width[0] * height[1] - width[1] * height[0]
    apart = ~(has_area(first) & has_area(second)) | (centre[1].abs() >= 1 + width[1].abs() + height[1].abs())
    for side in (width, height):
        apart |= (centre[0] * side[1] - centre[1] * side[0]).abs() > side.abs().sum(0) + area
    shared = (integral / 4).clamp(0, 1).minimum(area)
    inverse, sides = 1 / first[:, 2:4], second[:, 2:4]
    shared = shared.minimum(sides.amin(1) * inverse.sum(1)).minimum(sides.sum(1) * inverse.amin(1))
    overlap: Tensor = shared if of_first else shared / (1 + area - shared)
    return overlap.masked_fill(apart, 0).nan_to_num(0).clamp(0, 1)
