"""The gradient of rotated IoU, on any device.

As a box changes, the shared area changes by the outward speed of its edges, summed over their parts inside the other.
"""

import torch
from torch import Tensor

from npu_ops.devices.plain_overlaps import has_area, pose


def gradients(first: Tensor, second: Tensor, overlap: Tensor, of_first: bool) -> tuple[Tensor, Tensor]:
    """Of each aligned pair's overlap, by each box's five numbers."""
    real = (overlap > 0) & has_area(first) & has_area(second)
    areas = [boxes[:, 2] * boxes[:, 3] for boxes in (first, second)]
    whole = areas[0] if of_first else (areas[0] + areas[1]) / (1 + overlap)
    by_shared = (1 if of_first else 1 + overlap) / whole
    by_area = -overlap / whole
    found = []
    for boxes, others, counts in ((first, second, True), (second, first, not of_first)):
        gradient = _of_shared_area(boxes, others) * by_shared[:, None]
        if counts:
            gradient[:, 2:4] += boxes[:, 2:4].flip(1) * by_area[:, None]
        found.append(gradient.masked_fill(~real[:, None], 0))
    return found[0], found[1]


def _of_shared_area(boxes: Tensor, others: Tensor) -> Tensor:
    centre, half_width, half_height = pose(others, boxes)
    _, _, width, height, angle = boxes.unbind(1)
    (right, right_moment), (left, left_moment) = (
        _inside(centre + way * half_width, half_height) for way in (1, -1)
    )
    (bottom, bottom_moment), (top, top_moment) = (
        _inside(centre + way * half_height, half_width) for way in (1, -1)
    )
    along, aside = height * (right - left), width * (bottom - top)
    cos, sin = angle.cos(), angle.sin()
    turning = width**2 * (bottom_moment - top_moment) - height**2 * (right_moment - left_moment)
    return torch.stack(
        [
            along * cos - aside * sin,
            along * sin + aside * cos,
            height * (right + left) / 2,
            width * (bottom + top) / 2,
            turning,
        ],
        1,
    )


def _inside(middle: Tensor, half: Tensor) -> tuple[Tensor, Tensor]:
    """The part of an edge that is in [-1, 1] x [-1, 1], and that part's moment about the edge's middle."""
    tolerance = 64 * torch.finfo(middle.dtype).eps
    level = half.abs() <= tolerance
    steep = half.masked_fill(level, 1)
    one, other = (-1 - middle) / steep, (1 - middle) / steep
    start = one.minimum(other).masked_fill(level, -1).amax(0).clamp(-1, 1)
    end = one.maximum(other).masked_fill(level, 1).amin(0).clamp(-1, 1).maximum(start)
    # On the other box's own edge there is a kink. Half is the mean of its two sides, so equal boxes stay put.
    depth = 1 - middle.abs()
    weight = ((depth.masked_fill(depth.abs() <= tolerance, 0).sign() + 1) / 2).masked_fill(~level, 1).amin(0)
    part = weight * (end - start) / 2
    return part, part * (start + end) / 4
