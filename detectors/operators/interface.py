"""What the model needs beyond plain torch."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

import torch
from torch import Tensor

from samesight import SamesightError
from samesight.plugin.system import check_triton


class Operators(NamedTuple):
    nms: Callable[[Tensor, Tensor, float, int], Tensor]
    """(boxes, scores, threshold, limit): greedy NMS within each of G groups.

    boxes: (G, N, 4) float32. scores: (G, N) float32, in any order, and -inf where there is no box. A box falls to a
    kept one that overlaps it by an IoU above the threshold, and of equal scores the earlier row comes first.
    Gives the scores of each group's best `limit` survivors in their rows, and -inf in the others.
    """
    roi_align: Callable[[list[Tensor], Tensor, Tensor, list[float], int, int, bool], Tensor]
    """(levels, boxes, places, scales, size, sampling_ratio, aligned): Detectron2's RoIAlign.

    levels: each (B, C, H, W). boxes: (N, 4) float32. places: (N, 2) int64, each box's image and level.
    Gives (N, C, size, size) in the levels' type.
    """
    fixed_shapes: bool = False
    """Whether to compute a mask for every row, detection or not, so that no shape depends on the data."""


def operators_for(device: torch.device, rotated: bool = False) -> Operators:
    """rotated: for boxes of five numbers in place of four."""
    if device.type not in ("cpu", "cuda"):
        raise SamesightError(
            f"detectors does not run on {device}. Use cpu or cuda, or export the model to ONNX."
        )
    name = "rotated" if rotated else "cpu" if device.type == "cpu" else _cuda_module()
    operators: Operators = import_module(f"detectors.operators.{name}").OPERATORS
    return operators


@cache
def _cuda_module() -> str:
    try:
        check_triton()
    except SamesightError as error:
        logging.getLogger("samesight").warning(
            "%s Until then, the eager model runs NMS and RoIAlign on the CPU.", error
        )
        return "via_cpu"
    return "cuda"
