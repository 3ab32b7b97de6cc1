"""Arithmetic on boxes, as float32 (..., 4) of x0 y0 x1 y1 in the resized image's pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from detectors.config.schema import Weights4

ABSENT = -math.inf
"""The score of a row that holds no box. Lists have a fixed length, so that no shape depends on the data."""
_MOST_GROWTH = math.log(1000 / 16)


def decode(deltas: Tensor, boxes: Tensor, weights: Weights4) -> Tensor:
    dx, dy, dw, dh = (delta / weight for delta, weight in zip(deltas.unbind(-1), weights, strict=True))
    x0, y0, x1, y1 = boxes.unbind(-1)
    width, height = x1 - x0, y1 - y0
    x, y = dx * width + (x0 + 0.5 * width), dy * height + (y0 + 0.5 * height)
    half_width = 0.5 * dw.clamp(max=_MOST_GROWTH).exp() * width
    half_height = 0.5 * dh.clamp(max=_MOST_GROWTH).exp() * height
    return torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    """boxes: (B, G, N, 4). sizes: (B, 2), height and width."""
    height, width = sizes.float().unbind(1)
    return boxes.clamp(min=0).minimum(torch.stack([width, height, width, height], 1)[:, None, None])


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest of each row of (B, N), and their places. A short row ends in ABSENT, at place 0."""
    top, places = F.pad(scores, (0, count), value=ABSENT).topk(count)
    return top, places.masked_fill(top == ABSENT, 0)


def pick(rows: Tensor, places: Tensor) -> Tensor:
    """rows: (B, N, C). places: (B, K). Gives (B, K, C)."""
    return rows.gather(1, places[..., None].expand(-1, -1, rows.shape[2]))
