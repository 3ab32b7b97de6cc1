"""Greedy NMS from a device's pairwise IoU, a block at a time, so that memory does not grow with the square."""

from collections.abc import Callable

import torch
from torch import Tensor

_BLOCK = 2048


def survivors(
    overlaps: Callable[[Tensor, Tensor, bool, bool], Tensor], boxes: Tensor, groups: Tensor, threshold: float
) -> Tensor:
    def beats(stronger: Tensor, weaker: Tensor) -> Tensor:
        exceeds = overlaps(boxes[stronger], boxes[weaker], False, False) > threshold
        return exceeds & (groups[stronger, None] == groups[weaker])

    kept = torch.zeros(len(boxes), dtype=torch.bool, device=boxes.device)
    for rows in torch.arange(len(boxes), device=boxes.device).split(_BLOCK):
        earlier = (kept & (groups == groups[rows[0]])).nonzero()[:, 0]
        free = torch.ones_like(rows, dtype=torch.bool)
        for start in range(0, len(earlier), _BLOCK):
            free &= ~beats(earlier[start : start + _BLOCK], rows).any(0)
        rivals, alive = beats(rows, rows).triu(1), free
        # After k rounds the first k boxes are settled, and most chains are short.
        while not torch.equal(alive, now := free & ~(rivals & alive[:, None]).any(0)):
            alive = now
        kept[rows] = alive
    return kept
