"""Arithmetic on upright boxes, as float32 (..., 4) of x0 y0 x1 y1 in the resized image's pixels."""

import math

import torch
from torch import Tensor

from detectors.config.schema import BoxWeights

MOST_GROWTH = math.log(1000 / 16)


def decode(deltas: Tensor, boxes: Tensor, weights: BoxWeights) -> Tensor:
    dx, dy, dw, dh = (delta / weight for delta, weight in zip(deltas.unbind(-1), weights, strict=True))
    x0, y0, x1, y1 = boxes.unbind(-1)
    width, height = x1 - x0, y1 - y0
    x, y = dx * width + (x0 + 0.5 * width), dy * height + (y0 + 0.5 * height)
    half_width = 0.5 * dw.clamp(max=MOST_GROWTH).exp() * width
    half_height = 0.5 * dh.clamp(max=MOST_GROWTH).exp() * height
    return torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """sizes: (..., 2), the height and width of each box's image, or what broadcasts to that."""
    height, width = sizes.float().unbind(-1)
    return boxes.clamp(min=0).minimum(torch.stack([width, height, width, height], -1))


def sides(boxes: Tensor) -> Tensor:
    """(..., 2): width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def scale(boxes: Tensor, across: float, down: float) -> Tensor:
    return boxes * boxes.new_tensor([across, down, across, down])
