"""Rotated RoIAlign in plain torch. All boxes' samples are one list, so that each box can have its own number."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from npu_ops.devices import Sampling

_BLOCK_VALUES = 2**24
# As in kernels/sampling.h.
MOST_PER_BIN = 2.0**40


class _Axis(NamedTuple):
    """For each box, the samples along one side that can fall on the map."""

    per_bin: Tensor
    first: Tensor
    length: Tensor
    start: Tensor
    step: Tensor


def _axis(side: Tensor, bins: int, ratio: int, middle: Tensor, reach: Tensor) -> _Axis:
    wanted = torch.full_like(side, ratio) if ratio else (side / bins).ceil()
    per_bin = wanted.clamp(1.0, MOST_PER_BIN)
    total = per_bin * bins
    step = side / total
    start, first, end = (step - side) / 2, torch.zeros_like(side), total
    if not ratio:
        lowest, highest = ((middle + way * (reach + 2) - start) / step.clamp(min=0.5) for way in (-1, 1))
        first = torch.where(per_bin > 1, lowest.clamp(min=0).minimum(total).floor(), first)
        # The last bound holds where rounding has made the two ends meaningless.
        end = torch.where(per_bin > 1, highest.minimum(total).minimum(first + 4 * reach + 10).floor(), end)
    length = torch.where((wanted == per_bin) & (end > first), end - first, torch.zeros_like(side))
    return _Axis(per_bin, first, length.long(), start, step)


def usable(rois: Tensor, batch: int) -> Tensor:
    """Whether each row is a box in an image."""
    return (rois * 0 == 0).all(1) & (rois[:, 0] >= 0) & rois[:, 0].lt(batch)


class _Samples:
    def __init__(self, rois: Tensor, shape: Sequence[int], sampling: Sampling) -> None:
        batch, _, self.height, self.width = shape
        self.sampling, present = sampling, usable(rois, batch)
        rois = torch.where(present[:, None], rois, torch.zeros_like(rois))
        self.image, scaled = rois[:, 0].long(), rois[:, 1:5] * sampling.spatial_scale
        self.x, self.y = (scaled[:, :2] - 0.5 * sampling.aligned).unbind(1)
        width, height = (scaled[:, 2:] if sampling.aligned else scaled[:, 2:].clamp(min=1)).unbind(1)
        self.cos, self.sin = cos, sin = rois[:, 5].cos(), rois[:, 5].sin() * (-1 if sampling.clockwise else 1)
        half_x, half_y = ((torch.ones_like(cos) + side) / 2 for side in (self.width, self.height))
        dx, dy, ratio = half_x - 1 - self.x, half_y - 1 - self.y, sampling.sampling_ratio
        self.across = _axis(
            width, sampling.pooled_width, ratio, dx * cos - dy * sin, half_x * cos.abs() + half_y * sin.abs()
        )
        self.down = _axis(
            height,
            sampling.pooled_height,
            ratio,
            dx * sin + dy * cos,
            half_x * sin.abs() + half_y * cos.abs(),
        )
        counts = self.across.length * self.down.length * present
        self.ends = counts.cumsum(0)
        self.starts, self.total = self.ends - counts, counts.sum()

    def taps(self, samples: Tensor, box: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each of the four corners, and each sample that is on the map: its bin, its pixel and its weight."""
        sampling = self.sampling
        across, down = (_Axis(*(values[box] for values in axis)) for axis in (self.across, self.down))
        place = samples - self.starts[box]
        row = place // across.length
        i, j = across.first + (place - row * across.length), down.first + row
        u, v, cos, sin = (
            across.start + i * across.step,
            down.start + j * down.step,
            self.cos[box],
            self.sin[box],
        )
        x, y = self.x[box] + u * cos + v * sin, self.y[box] - u * sin + v * cos
        bins = box * sampling.pooled_height + (j.long() // down.per_bin.long()).clamp(
            max=sampling.pooled_height - 1
        )
        bins = bins * sampling.pooled_width + (i.long() // across.per_bin.long()).clamp(
            max=sampling.pooled_width - 1
        )
        inside = ((x >= -1) & (x <= self.width) & (y >= -1) & (y <= self.height)).nonzero()[:, 0]
        bins, image, share = (
            bins[inside],
            self.image[box][inside],
            (1 / across.per_bin / down.per_bin)[inside],
        )
        columns = _neighbours(x[inside], self.width)
        for pixel_y, weight_y in _neighbours(y[inside], self.height):
            for pixel_x, weight_x in columns:
                pixels = (image * self.height + pixel_y) * self.width + pixel_x
                yield bins, pixels, (share * weight_y * weight_x)[:, None]

    def taps_in_blocks(self, channels: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        total, step = int(self.total), max(_BLOCK_VALUES // (channels + 32), 1)
        for start in range(0, total, step):
            samples = torch.arange(start, min(start + step, total), device=self.ends.device)
            yield from self.taps(samples, torch.searchsorted(self.ends, samples, right=True))


def _neighbours(at: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    last = torch.zeros_like(at) + (size - 1)
    at = at.clamp(min=0).minimum(last)
    low = at.floor()
    return [(low.long(), 1 - (at - low)), ((low + 1).minimum(last).long(), at - low)]


def _as_rows(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).reshape(-1, planes.shape[1])


def _as_planes(rows: Tensor, count: int, height: int, width: int) -> Tensor:
    return rows.reshape(count, height, width, rows.shape[1]).permute(0, 3, 1, 2).contiguous()


def roi_align(features: Tensor, rois: Tensor, sampling: Sampling) -> Tensor:
    shape = (len(rois), sampling.pooled_height, sampling.pooled_width)
    source, pooled = _as_rows(features), features.new_zeros(math.prod(shape), features.shape[1])
    for bins, pixels, weights in _Samples(rois, features.shape, sampling).taps_in_blocks(features.shape[1]):
        pooled.index_add_(0, bins, source[pixels] * weights)
    return _as_planes(pooled, *shape)


def roi_align_backward(grad: Tensor, rois: Tensor, shape: Sequence[int], sampling: Sampling) -> Tensor:
    batch, channels, height, width = shape
    source, spread = _as_rows(grad), grad.new_zeros(batch * height * width, channels)
    for bins, pixels, weights in _Samples(rois, shape, sampling).taps_in_blocks(channels):
        spread.index_add_(0, pixels, source[bins] * weights)
    return _as_planes(spread, batch, height, width)
