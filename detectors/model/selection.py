"""Choosing rows from lists of a fixed length, so that no shape depends on the data."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from detectors.operators.interface import Operators

ABSENT = -math.inf
"""The score of a row that holds no box."""


class Survivors(NamedTuple):
    """Best first, and then rows of zeros whose score is ABSENT."""

    boxes: Tensor
    scores: Tensor
    groups: Tensor


def rows_of(features: Tensor) -> Tensor:
    """From (B, C, H, W) to (B, H * W, C)."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest of each row of (B, N), and their places. A short row ends in ABSENT, at place 0."""
    top, places = F.pad(scores, (0, count), value=ABSENT).topk(count)
    return top, places.masked_fill(top == ABSENT, 0)


def pick(rows: Tensor, places: Tensor) -> Tensor:
    """rows: (B, N, C). places: (B, K). Gives (B, K, C)."""
    return rows.gather(1, places[..., None].expand(-1, -1, rows.shape[2]))


def survivors(boxes: Tensor, scores: Tensor, threshold: float, count: int, operators: Operators) -> Survivors:
    """Each image's best `count` after NMS within each group. boxes: (B, G, N, 4 or 5). scores: (B, G, N)."""
    kept = operators.nms(boxes.flatten(0, 1), scores.flatten(0, 1), threshold, count)
    top, places = best(kept.view_as(scores).flatten(1), count)
    chosen = pick(boxes.flatten(1, 2), places).masked_fill((top == ABSENT)[..., None], 0)
    return Survivors(chosen, top, places // scores.shape[2])
