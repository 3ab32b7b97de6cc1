"""Anchors, made only for the places that were chosen."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from detectors.config.schema import Config


def _selected(values: Sequence[float], indices: Tensor) -> Any:
    """Not looked up, since a table would be copied to the device in mid-run."""
    return sum((indices == index) * value for index, value in enumerate(values))


def anchors_at(places: Tensor, level: int, width: int, config: Config) -> Tensor:
    """places: (...) among a level's anchors, which go by row, column, size, ratio and angle. width: the level's."""
    count = config.anchors_by_level[level]
    pixels, shapes = places // count, places % count
    # The ONNX exporter has no remainder by a dynamic size.
    rows = pixels // width
    x, y = ((place + config.anchor_offset) * config.strides[level] for place in (pixels - rows * width, rows))
    sides = [
        (math.sqrt(size**2 / ratio), math.sqrt(size**2 / ratio) * ratio)
        for size in config.anchor_sizes[level]
        for ratio in config.anchor_ratios[level]
    ]
    if config.rotated:
        angles = config.anchor_angles[level]
        across, down = (_selected(axis, shapes // len(angles)) for axis in zip(*sides, strict=True))
        return torch.stack([x, y, across, down, _selected(angles, shapes % len(angles))], -1)
    across, down = (_selected([side / 2 for side in axis], shapes) for axis in zip(*sides, strict=True))
    return torch.stack([x - across, y - down, x + across, y + down], -1)
