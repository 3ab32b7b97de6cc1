"""Arithmetic on rotated boxes, as float32 (..., 5) of cx cy w h and an anticlockwise angle in degrees."""

import math

import torch
from torch import Tensor

from detectors.config.schema import BoxWeights
from detectors.model import boxes as upright

# A box that is turned further has no one way to be clipped, and Detectron2 leaves it whole.
_MOST_CLIPPED_ANGLE = 1.0


def _wrapped(angles: Tensor) -> Tensor:
    return (angles + 180) % 360 - 180


def decode(deltas: Tensor, boxes: Tensor, weights: BoxWeights) -> Tensor:
    dx, dy, dw, dh, turn = (delta / weight for delta, weight in zip(deltas.unbind(-1), weights, strict=True))
    x, y, width, height, angle = boxes.unbind(-1)
    wider, taller = (growth.clamp(max=upright.MOST_GROWTH).exp() for growth in (dw, dh))
    angle = _wrapped(turn * 180 / math.pi + angle)
    return torch.stack([dx * width + x, dy * height + y, wider * width, taller * height, angle], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    centre, own_sides, angle = boxes[..., :2], sides(boxes), _wrapped(boxes[..., 4:])
    corners = upright.clip(torch.cat([centre - own_sides / 2, centre + own_sides / 2], -1), sizes)
    clipped = torch.cat(
        [(corners[..., :2] + corners[..., 2:]) / 2, own_sides.minimum(upright.sides(corners))], -1
    )
    return torch.cat([torch.where(angle.abs() <= _MOST_CLIPPED_ANGLE, clipped, boxes[..., :4]), angle], -1)


def sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:4]


def scale(boxes: Tensor, across: float, down: float) -> Tensor:
    """An uneven stretch shears a box. As in Detectron2, the result follows its height."""
    x, y, width, height, angle = boxes.unbind(-1)
    cos, sin = angle.deg2rad().cos(), angle.deg2rad().sin()
    wider, taller = torch.hypot(across * cos, down * sin), torch.hypot(across * sin, down * cos)
    angle = torch.atan2(across * sin, down * cos).rad2deg()
    return torch.stack([x * across, y * down, width * wider, height * taller, angle], -1)
