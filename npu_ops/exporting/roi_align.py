"""Rotated RoIAlign in ONNX, as in kernels/sampling.h. It takes a box at a time, whose samples then fit the cache."""

import math
from typing import NamedTuple

import torch

from npu_ops.arguments import working_type
from npu_ops.devices.plain_roi_align import MOST_PER_BIN
from npu_ops.exporting.overlaps import with_blank_row
from npu_ops.exporting.values import Value, stacked


class _Axis(NamedTuple):
    """For each box, the samples along one side that can fall on the map. There is always one, if of no weight."""

    per_bin: Value
    first: Value
    length: Value
    start: Value
    step: Value
    weight: Value

    def samples(self, box: Value, bins: int, dtype: torch.dtype) -> tuple[Value, Value]:
        """Their (k,) distances from the box's centre, and (bins, k) shares in each bin."""
        per_bin, first, length, start, step, weight = (field.take(box) for field in self)
        numbers = length.count_up() + first
        in_bin = (numbers / per_bin).equals(numbers.like(range(bins)).unsqueeze(1))
        return start + numbers.to(torch.float64) * step, in_bin.to(dtype) * weight.to(dtype)


def _axis(side: Value, bins: int, ratio: int, middle: Value, reach: Value, present: Value) -> _Axis:
    # In the features' type, so that the number of samples is the kernels'.
    wanted = side.like([ratio]).expand(side.size()) if ratio else (side / bins).apply("Ceil")
    present &= (wanted >= 1) & (wanted <= MOST_PER_BIN) & (abs(side) < math.inf)
    per_bin, side = wanted.where(present, 1).to(torch.float64), side.where(present, 0).to(torch.float64)
    end = per_bin * bins
    step = side / end
    start, first = (step - side) * 0.5, end * 0
    if not ratio:
        lowest, highest = ((middle + (reach + 2) * way - start) / step.maximum(0.5) for way in (-1, 1))
        first = lowest.clamp(0, end).where(per_bin > 1, 0)
        # The last bound holds where rounding has made the two ends meaningless.
        end = highest.clamp(0, end).minimum(first + reach * 4 + 10).where(per_bin > 1, end)
    first, end = first.to(torch.int64), end.to(torch.int64)
    weight = (present & (end > first)).to(torch.float64) / per_bin
    return _Axis(per_bin.to(torch.int64), first, (end - first).maximum(1), start, step, weight)


def _neighbours(at: Value, size: Value, dtype: torch.dtype) -> tuple[Value, Value]:
    """The two pixels beside each of (k, 1) places, and their weights, both (k, 2)."""
    inside, at = (at >= -1) & (at <= size), at.clamp(0, size - 1)
    low = at.to(torch.int64)
    part = (at - low.to(at.dtype)).to(dtype)
    weights = (-part + 1).join(part, axis=1) * inside.to(dtype)
    return low.join((at + 1).minimum(size - 1).to(torch.int64), axis=1), weights


def roi_align_rotated(
    features: Value,
    rois: Value,
    spatial_scale: float,
    sampling_ratio: int,
    pooled_height: int,
    pooled_width: int,
    aligned: bool,
    clockwise: bool,
) -> Value:
    dtype = working_type(features.dtype)
    batch, channels, height, width = (features.size(axis) for axis in range(4))
    pixels = features.to(dtype).permute(0, 2, 3, 1).reshape(-1, channels)
    rows = with_blank_row(rois.to(dtype), 6)
    present = (abs(rows) < math.inf).to(torch.float32).sum(1).equals(6)
    present &= (rows.take(0, 1) >= 0) & (rows.take(0, 1) < batch.to(dtype))
    image, x, y, box_width, box_height, angle = (rows.take(field, 1).where(present, 0) for field in range(6))
    origins = image.to(torch.int64) * height * width
    x, y = (each.to(torch.float64) * spatial_scale - 0.5 * aligned for each in (x, y))
    box_width, box_height = (
        side * spatial_scale if aligned else (side * spatial_scale).maximum(1)
        for side in (box_width, box_height)
    )
    cos, sin = (-angle if clockwise else angle).to(torch.float64).cos_and_sin()
    size_x, size_y = width.to(torch.float64), height.to(torch.float64)
    half_x, half_y = (size_x + 1) * 0.5, (size_y + 1) * 0.5
    dx, dy = half_x - 1 - x, half_y - 1 - y
    reach_u, reach_v = half_x * abs(cos) + half_y * abs(sin), half_x * abs(sin) + half_y * abs(cos)
    across = _axis(box_width, pooled_width, sampling_ratio, dx * cos - dy * sin, reach_u, present)
    down = _axis(box_height, pooled_height, sampling_ratio, dx * sin + dy * cos, reach_v, present)

    def pool(box: Value) -> Value:
        u, into_columns = across.samples(box, pooled_width, dtype)
        v, into_rows = down.samples(box, pooled_height, dtype)
        own_cos, own_sin, v = cos.take(box), sin.take(box), v.unsqueeze(1)
        at_x, at_y = x.take(box) + u * own_cos + v * own_sin, y.take(box) - u * own_sin + v * own_cos
        columns, by_column = _neighbours(at_x.reshape(-1, 1), size_x, dtype)
        lines, by_line = _neighbours(at_y.reshape(-1, 1), size_y, dtype)
        upper_first, left_first = [0, 0, 1, 1], [0, 1, 0, 1]
        corners = (lines * width + origins.take(box)).take(upper_first, 1) + columns.take(left_first, 1)
        weights = by_line.take(upper_first, 1) * by_column.take(left_first, 1)
        samples = (weights.unsqueeze(1) @ pixels.take(corners)).reshape(v.size(), -1)
        pooled = into_columns @ (into_rows @ samples).reshape(pooled_height, -1, channels)
        return pooled.permute(2, 0, 1)

    return stacked(rois.size().maximum(1), pool).head(rois.size()).to(features.dtype)
