"""The operators by their definitions, one sample or one pair at a time. They share no code with the kernels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import mpmath
import torch
from torch import Tensor


def _taps(
    shape: Sequence[int],
    rois: Tensor,
    scale: float,
    ratio: int,
    rows: int,
    columns: int,
    aligned: bool,
    clockwise: bool,
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...], float]]:
    """Each place of the output, a place of the features, and the weight between them."""
    batch, _, height, width = shape
    for index, roi in enumerate(rois.tolist()):
        if not all(map(math.isfinite, roi)) or not 0 <= roi[0] < batch:
            continue
        cx, cy = (value * scale - (0.5 if aligned else 0) for value in roi[1:3])
        w, h = (value * scale if aligned else max(value * scale, 1) for value in roi[3:5])
        theta = -roi[5] if clockwise else roi[5]
        down, across = ratio or math.ceil(h / rows), ratio or math.ceil(w / columns)
        for row, column, j, i in itertools.product(range(rows), range(columns), range(down), range(across)):
            u, v = (
                ((column + (i + 0.5) / across) / columns - 0.5) * w,
                ((row + (j + 0.5) / down) / rows - 0.5) * h,
            )
            x, y = (
                cx + u * math.cos(theta) + v * math.sin(theta),
                cy - u * math.sin(theta) + v * math.cos(theta),
            )
            if not (-1 <= x <= width and -1 <= y <= height):
                continue
            x, y = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
            for py, px in itertools.product({math.floor(y), math.ceil(y)}, {math.floor(x), math.ceil(x)}):
                weight = (1 - abs(y - py)) * (1 - abs(x - px)) / (down * across)
                yield (index, ..., row, column), (int(roi[0]), ..., py, px), weight


def reference_roi_align(features: Tensor, rois: Tensor, *arguments: Any) -> Tensor:
    """It takes all the arguments of `roi_align_rotated` in order, and gives float64."""
    pooled = torch.zeros(len(rois), features.shape[1], *arguments[2:4], dtype=torch.float64)
    source, sums = features.detach().cpu().double().numpy(), pooled.numpy()
    for output, pixel, weight in _taps(features.shape, rois, *arguments):
        sums[output] += weight * source[pixel]
    return pooled


def reference_roi_align_backward(grad: Tensor, rois: Tensor, shape: Sequence[int], *arguments: Any) -> Tensor:
    """The gradient of features of that shape, in float64."""
    spread = torch.zeros(*shape, dtype=torch.float64)
    source, sums = grad.detach().cpu().double().numpy(), spread.numpy()
    for output, pixel, weight in _taps(shape, rois, *arguments):
        sums[pixel] += weight * source[output]
    return spread


def _corners(box: Sequence[float]) -> list[Any]:
    centre, turn = mpmath.mpc(*box[:2]), mpmath.expj(box[4])
    return [
        centre + turn * mpmath.mpc(u * box[2], v * box[3]) / 2
        for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1))
    ]


def _cross(one: Any, other: Any) -> Any:
    return one.real * other.imag - one.imag * other.real


def _edges(polygon: list[Any]) -> Iterator[tuple[Any, Any]]:
    return itertools.pairwise(polygon + polygon[:1])


def reference_iou(a: Sequence[float], b: Sequence[float], mode: str = "iou") -> float:
    """Of two boxes with clockwise angles, by clipping one to the other in as many digits as they need."""
    if not all(map(math.isfinite, (*a, *b))) or min(*a[2:4], *b[2:4]) <= 0:
        return 0.0
    exponents = [math.frexp(value)[1] for value in (*a[:4], *b[:4])]
    with mpmath.workprec(2 * (max(exponents) - min(exponents)) + 150):
        polygon = _corners(a)
        for start, end in _edges(_corners(b)):
            clipped = []
            for p, q in _edges(polygon):
                p_side, q_side = _cross(end - start, p - start), _cross(end - start, q - start)
                if p_side >= 0:
                    clipped.append(p)
                if p_side * q_side < 0:
                    clipped.append(p + (q - p) * p_side / (p_side - q_side))
            polygon = clipped
        shared = sum(_cross(p, q) for p, q in _edges(polygon)) / 2
        own, other = (mpmath.mpf(box[2]) * box[3] for box in (a, b))
        return float(shared / (own if mode == "iof" else own + other - shared))


def reference_nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None
) -> list[int]:
    """The kept indices, best first."""
    rows, kept = boxes.tolist(), list[int]()
    for index in sorted(range(len(rows)), key=lambda index: -float(scores[index])):
        rivals = (rival for rival in kept if labels is None or labels[rival] == labels[index])
        if not any(reference_iou(rows[rival], rows[index]) > iou_threshold for rival in rivals):
            kept.append(index)
    return kept
