"""Rotated IoU in ONNX, by the method of kernels/geometry.h, in doubles."""

import math
from typing import NamedTuple

import torch

from npu_ops.exporting.values import Value, stacked

BLOCK_PAIRS = 2**16
"""Compared at a time, so that memory does not grow with the square of the boxes."""


class Boxes(NamedTuple):
    """Vectors. One without area has become a unit square that reaches nothing."""

    x: Value
    y: Value
    width: Value
    height: Value
    angle: Value
    cos: Value
    sin: Value
    reach_x: Value
    reach_y: Value

    @classmethod
    def of(cls, rows: Value) -> "Boxes":
        rows = rows.to(torch.float64)
        fit = (rows > [-math.inf, -math.inf, 0, 0, -math.inf]) & (rows < math.inf)
        has_area = fit.to(torch.float32).sum(1).equals(5)
        x, y, width, height, angle = (rows.take(field, 1).where(has_area, 1) for field in range(5))
        cos, sin = angle.cos_and_sin()
        reaches = (
            ((width * abs(one) + height * abs(other)) * (0.5 + 1e-12)).where(has_area, -math.inf)
            for one, other in ((cos, sin), (sin, cos))
        )
        return cls(x, y, width, height, angle, cos, sin, *reaches)

    def take(self, indices: Value) -> "Boxes":
        return Boxes(*(field.take(indices) for field in self))


def with_blank_row(rows: Value, fields: int) -> Value:
    """One more, of NaN, so that no loop and no reshaped tensor is empty."""
    return rows.join(rows.like([math.nan] * fields).unsqueeze(0))


def bounds_meet(first: Boxes, second: Boxes) -> Value:
    """(n, m)."""
    across = abs(first.x.unsqueeze(1) - second.x) <= first.reach_x.unsqueeze(1) + second.reach_x
    return across & (abs(first.y.unsqueeze(1) - second.y) <= first.reach_y.unsqueeze(1) + second.reach_y)


def overlaps_where(wanted: Value, first: Boxes, second: Boxes, of_first: bool, dtype: torch.dtype) -> Value:
    """(n, m), computed for the wanted pairs and 0 for the rest. Neither n nor m is 0."""
    height, width = first.x.size(), second.x.size()
    pairs = wanted.reshape(-1).places()
    rows = pairs / width
    found = _overlap(first.take(rows), second.take(pairs - rows * width), of_first).to(dtype)
    return found.like([0]).expand(height * width).put(pairs, found).reshape(height, width)


def box_iou_rotated(a: Value, b: Value, of_first: bool, aligned: bool) -> Value:
    dtype = torch.promote_types(a.dtype, b.dtype)
    if aligned:
        first, second = Boxes.of(a), Boxes.of(b)
        found = _overlap(first, second, of_first).where((first.reach_x > 0) & (second.reach_x > 0), 0)
        return found.to(dtype)
    first, second = (Boxes.of(with_blank_row(rows.to(torch.float64), 5)) for rows in (a, b))
    count, width = a.size(), second.x.size()
    step = (width.like([BLOCK_PAIRS]) / width).minimum(count).maximum(1)
    offsets = step.count_up()

    def block(number: Value) -> Value:
        rows = first.take((offsets + number * step).minimum(count))
        working = torch.promote_types(dtype, torch.float32)
        return overlaps_where(bounds_meet(rows, second), rows, second, of_first, working).head(b.size(), 1)

    blocks = ((count + step - 1) / step).maximum(1)
    shape = (blocks * step).join(b.size())
    return stacked(blocks, block).apply("Reshape", shape, allowzero=1).head(count).to(dtype)


def _overlap(first: Boxes, second: Boxes, of_first: bool) -> Value:
    turned = ~first.angle.equals(second.angle)
    cos = (first.cos * second.cos + first.sin * second.sin).where(turned, 1)
    sin = (first.cos * second.sin - first.sin * second.cos).where(turned, 0)
    dx, dy = second.x - first.x, second.y - first.y
    x = (dx * first.cos + dy * first.sin) / first.width * 2
    y = (dy * first.cos - dx * first.sin) / first.height * 2
    width_x, width_y = second.width * cos / first.width, second.width * sin / first.height
    height_x, height_y = -second.height * sin / first.width, second.height * cos / first.height
    u, v = (x.like(signs).unsqueeze(1) for signs in ([-1, -1, 1, 1], [-1, 1, 1, -1]))
    integral = _around(x + u * width_x + v * height_x, y + u * width_y + v * height_y)
    area = width_x * height_y - width_y * height_x
    touching = abs(y) < abs(width_y) + abs(height_y) + 1
    for side_x, side_y in ((width_x, width_y), (height_x, height_y)):
        touching &= abs(x * side_y - y * side_x) <= abs(side_x) + abs(side_y) + area
    thinnest, sides = second.width.minimum(second.height), second.width + second.height
    in_strips = (thinnest / first.width + thinnest / first.height).minimum(
        sides / first.width.maximum(first.height)
    )
    shared = (integral * 0.25).clamp(0, 1).minimum(area).minimum(in_strips)
    overlap = shared if of_first else shared / (area + 1 - shared)
    return overlap.where(touching & (overlap > 0), 0).minimum(1)


def _around(x0: Value, y0: Value) -> Value:
    """The integral of clamp(y) d clamp(x) around (4, n) corners."""
    x1, y1 = x0.take([1, 2, 3, 0]), y0.take([1, 2, 3, 0])
    start, end, slope = x0.clamp(-1, 1), x1.clamp(-1, 1), (y1 - y0) / (x1 - x0)
    y_start, y_end = y0 + (start - x0) * slope, y0 + (end - x0) * slope
    low, high = y_start.minimum(y_end), y_start.maximum(y_end)
    bottom, top = low.clamp(-1, 1), high.clamp(-1, 1)
    above, below = (high - low.maximum(1)).maximum(0), (high.minimum(-1) - low).maximum(0)
    mean = (((top - bottom) * (top + bottom) * 0.5 + above - below) / (high - low)).where(bottom < top, top)
    return ((end - start) * mean).where(abs(end - start) > 0, 0).sum(0)
