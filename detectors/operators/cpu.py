"""NMS and RoIAlign on the CPU, as torch operators."""

from collections.abc import Callable

import torch
from torch import Tensor

from detectors.kernels import binding
from detectors.operators import memory
from detectors.operators.interface import Operators

# `torch.library.custom_op` would import the compiler at its first call, which takes seconds.
LIBRARY = torch.library.Library("detectors", "FRAGMENT")
LIBRARY.define("nms(Tensor boxes, Tensor scores, float threshold, int limit) -> Tensor")
LIBRARY.define(
    "roi_align(Tensor[] levels, Tensor boxes, Tensor places, float[] scales, int size, int sampling_ratio, "
    "bool aligned) -> Tensor"
)


def require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _nms(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    require(scores.ndim == 2 and boxes.shape == (*scores.shape, 4), "nms takes (G, N, 4) and (G, N)")
    boxes, scores = boxes.float().contiguous(), scores.float().contiguous()
    kept = torch.empty(scores.shape)
    binding.check(
        binding.library().detectors_nms(
            boxes.data_ptr(),
            scores.data_ptr(),
            *scores.shape,
            threshold,
            limit,
            kept.data_ptr(),
            torch.get_num_threads(),
        )
    )
    return kept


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
    levels = [level.contiguous() for level in levels]
    (batch, _, _, channels), dtype = levels[0].shape, levels[0].dtype
    require(
        all(
            (level.shape[::3], level.dtype) == ((batch, channels), dtype) and level.numel()
            for level in levels
        ),
        "roi_align's levels must be filled, and alike in batch, channels and type",
    )
    require(
        size > 0 and boxes.shape == (len(boxes), 4) and places.shape == (len(boxes), 2),
        "roi_align takes (N, 4) and (N, 2)",
    )
    boxes, places = boxes.float().contiguous(), places.long().contiguous()
    output = memory.empty((len(boxes), size, size, channels), dtype)
    described = [
        binding.Level(level.data_ptr(), *level.shape[1:3], scale)
        for level, scale in zip(levels, scales, strict=True)
    ]
    pooling = binding.Pooling(
        (binding.Level * len(levels))(*described),
        *(len(levels), batch, channels, len(boxes), size, sampling_ratio, aligned, binding.TYPES[dtype]),
        *(tensor.data_ptr() for tensor in (boxes, places, output)),
    )
    binding.check(
        binding.library().detectors_roi_align(pooling, binding.instructions(), torch.get_num_threads())
    )
    return output


def nms_shape(boxes: Tensor, scores: Tensor, *options: object) -> Tensor:
    return scores.new_empty(scores.shape, dtype=torch.float32)


def roi_align_shape(
    levels: list[Tensor], boxes: Tensor, places: Tensor, scales: object, size: int, *options: object
) -> Tensor:
    return levels[0].new_empty(boxes.shape[0], size, size, levels[0].shape[3])


for _name, _kernel, _shape in (("nms", _nms, nms_shape), ("roi_align", _roi_align, roi_align_shape)):
    LIBRARY.impl(_name, _kernel, "CPU")
    LIBRARY.impl(_name, _shape, "Meta")


def channels_first(operator: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`Operators.roi_align`, from one whose levels and result are NHWC."""
    return lambda levels, *arguments: operator(
        [level.permute(0, 2, 3, 1) for level in levels], *arguments
    ).permute(0, 3, 1, 2)


OPERATORS = Operators(torch.ops.detectors.nms, channels_first(torch.ops.detectors.roi_align))
