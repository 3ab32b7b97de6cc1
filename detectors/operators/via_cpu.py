"""NMS and RoIAlign for a GPU without Triton. Each call copies its tensors to the CPU and back."""

from typing import Any

from torch import Tensor

from detectors.operators import cpu
from detectors.operators.interface import Operators


def _nms(boxes: Tensor, scores: Tensor, threshold: float, limit: int) -> Tensor:
    return cpu.OPERATORS.nms(boxes.cpu(), scores.cpu(), threshold, limit).to(scores.device)


def _roi_align(levels: list[Tensor], boxes: Tensor, places: Tensor, *options: Any) -> Tensor:
    pooled = cpu.OPERATORS.roi_align([level.cpu() for level in levels], boxes.cpu(), places.cpu(), *options)
    return pooled.to(boxes.device)


OPERATORS = Operators(_nms, _roi_align)
