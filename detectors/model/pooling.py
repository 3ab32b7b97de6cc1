"""The features under boxes, each from the level that suits its size."""

from collections.abc import Sequence

import torch
from torch import Tensor

from detectors.config.schema import Pooler
from detectors.model.geometry import GEOMETRY
from detectors.operators.interface import Operators

# Those of p2 to p5.
_SCALES = (1 / 4, 1 / 8, 1 / 16, 1 / 32)
# A box of this side is pooled from p4, and each doubling moves it up a level.
_CANONICAL_SIDE = 224


def pool(
    levels: Sequence[Tensor], boxes: Tensor, images: Tensor, pooler: Pooler, operators: Operators
) -> Tensor:
    """boxes: (N, 4 or 5). images: (N,), the index of each one's image. Gives (N, C, resolution, resolution)."""
    width, height = GEOMETRY[boxes.shape[1]].sides(boxes).unbind(1)
    level = (4 + ((width * height).sqrt() / _CANONICAL_SIDE + 1e-8).log2()).floor().clamp(2, 5).long() - 2
    return operators.roi_align(
        list(levels[: len(_SCALES)]),
        boxes,
        torch.stack([images, level], 1),
        list(_SCALES),
        pooler.resolution,
        pooler.sampling_ratio,
        pooler.aligned,
    )


def image_of_each(boxes: Tensor) -> Tensor:
    """(B * N,), from (B, N, ...)."""
    return torch.arange(boxes.shape[0], device=boxes.device)[:, None].expand(-1, boxes.shape[1]).flatten()
