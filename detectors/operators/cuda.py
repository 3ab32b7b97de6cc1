"""NMS and RoIAlign on CUDA, as torch operators whose kernels AOTInductor embeds. Neither makes the host wait."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
import triton
from torch import Tensor
from torch.library import triton_op, wrap_triton

from detectors.operators.cpu import require
from detectors.operators.interface import Operators
from detectors.operators.triton_nms import WORD_BITS, find_rivals, keep_survivors
from detectors.operators.triton_roi_align import LEVELS, pool_bins

# One warp reads this many half-precision channels with one 16-byte load for each thread.
_MOST_CHANNELS = 256


@triton_op("detectors::cuda_nms", mutates_args=())
def _nms(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    groups, count = scores.shape
    words = triton.cdiv(count, WORD_BITS)
    ranked, order = scores.contiguous().sort(dim=1, descending=True, stable=True)
    rivals = order.new_empty(groups, count, words)
    wrap_triton(find_rivals)[groups, words, words](
        boxes.contiguous(), ranked, order, rivals, N=count, WORDS=words, THRESHOLD=threshold
    )
    kept = scores.new_full((groups, count), -math.inf)
    wrap_triton(keep_survivors)[(groups,)](
        *(ranked, order, rivals, kept),
        N=count,
        WORDS=words,
        PADDED_WORDS=triton.next_power_of_2(words),
        LIMIT=min(limit, count),
    )
    return kept


@triton_op("detectors::cuda_roi_align", mutates_args=())
def _roi_align(
    levels: list[Tensor],
    boxes: Tensor,
    places: Tensor,
    scales: list[float],
    size: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    """levels and the result are NHWC."""
    batch, _, _, channels = levels[0].shape
    slots = [min(slot, len(levels) - 1) for slot in range(LEVELS)]
    block = min(triton.next_power_of_2(channels), _MOST_CHANNELS)
    pooled = levels[0].new_empty(boxes.shape[0], size, size, channels)
    wrap_triton(pool_bins)[boxes.shape[0] * size * size, triton.cdiv(channels, block)](
        *(levels[slot].contiguous() for slot in slots),
        *(boxes.contiguous(), places.contiguous(), pooled, batch),
        *(levels[slot].shape[axis] for axis in (1, 2) for slot in slots),
        *(scales[slot] for slot in slots),
        USED_LEVELS=len(levels),
        CHANNELS=channels,
        SIZE=size,
        SAMPLING_RATIO=sampling_ratio,
        ALIGNED=aligned,
        BLOCK=block,
        num_warps=1,
    )
    return pooled


def _on_device_of(tensor: Tensor) -> AbstractContextManager[object]:
    """Triton launches on the current device, wherever its arguments are."""
    return nullcontext() if torch.compiler.is_compiling() else torch.cuda.device_of(tensor)


def nms(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    require(scores.ndim == 2 and boxes.shape == (*scores.shape, 4), "nms takes (G, N, 4) and (G, N)")
    if not scores.numel():
        return scores.float().clone()
    with _on_device_of(scores):
        kept: Tensor = _nms(boxes.float(), scores.float(), threshold, limit)
    return kept


def roi_align(
    levels: list[Tensor],
    boxes: Tensor,
    places: Tensor,
    scales: list[float],
    size: int,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    require(
        0 < len(levels) == len(scales) <= LEVELS, f"roi_align takes 1 to {LEVELS} levels and their scales"
    )
    alike = (levels[0].shape[:2], levels[0].dtype)
    require(
        all((level.shape[:2], level.dtype) == alike and level.numel() > 0 for level in levels),
        "roi_align's levels must be filled, and alike in batch, channels and type",
    )
    require(
        size > 0 and boxes.shape[1:] == (4,) and places.shape == (boxes.shape[0], 2),
        "roi_align takes (N, 4) and (N, 2)",
    )
    nhwc = [level.permute(0, 2, 3, 1) for level in levels]
    with _on_device_of(boxes):
        pooled: Tensor = _roi_align(nhwc, boxes.float(), places.long(), scales, size, sampling_ratio, aligned)
    return pooled.permute(0, 3, 1, 2)


OPERATORS = Operators(nms, roi_align)
