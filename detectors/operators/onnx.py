"""NMS and RoIAlign in ONNX's standard operators, for the exporter to write in place of the CPU's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnxscript import opset18

from detectors.operators import cpu

OPSET = 18
OPERATORS = cpu.OPERATORS
"""To trace with. Only their shapes are used."""

# Its annotations describe scripted functions, and these are traced.
op: Any = opset18
_LOWEST_SCORE = float(np.finfo(np.float32).min)


def _integers(*values: int) -> Any:
    return op.Constant(value_ints=list(values))


def _floats(*values: float) -> Any:
    return op.Constant(value_floats=list(values))


def _nms(boxes: Any, scores: Any, threshold: float, limit: int) -> Any:
    """To ONNX, each group is an image with one class."""
    selected = op.NonMaxSuppression(
        boxes,
        op.Unsqueeze(scores, _integers(1)),
        _integers(limit),
        _floats(threshold),
        _floats(_LOWEST_SCORE),
    )
    places = op.Gather(selected, _integers(0, 2), axis=1)
    return op.ScatterND(op.Expand(_floats(-math.inf), op.Shape(scores)), places, op.GatherND(scores, places))


def _roi_align(
    levels: Sequence[Any],
    boxes: Any,
    places: Any,
    scales: Sequence[float],
    size: int,
    sampling_ratio: int,
    aligned: bool,
) -> Any:
    """levels and the result are NHWC, as on the CPU. The transposes cancel against the caller's."""
    images, own_levels = (op.Gather(places, op.Constant(value_int=column), axis=1) for column in (0, 1))
    # A box that is not finite has no level, and must still get its row.
    own_levels = op.Min(op.Max(own_levels, _integers(0)), _integers(len(levels) - 1))
    members = [
        op.Squeeze(op.NonZero(op.Equal(own_levels, _integers(index))), _integers(0))
        for index in range(len(levels))
    ]
    pooled = [
        op.RoiAlign(
            op.Transpose(level, perm=[0, 3, 1, 2]),
            op.Gather(boxes, rows),
            op.Gather(images, rows),
            coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
            output_height=size,
            output_width=size,
            sampling_ratio=sampling_ratio,
            spatial_scale=scale,
        )
        for level, rows, scale in zip(levels, members, scales, strict=True)
    ]
    in_order = op.Gather(op.Concat(*pooled, axis=0), _inverse(op.Concat(*members, axis=0), like=images))
    return op.Transpose(in_order, perm=[0, 2, 3, 1])


def _inverse(permutation: Any, like: Any) -> Any:
    """like: a vector of the same length, in a shape that does not depend on the data."""
    length = op.Squeeze(op.Shape(like))
    counting = op.Range(op.Constant(value_int=0), length, op.Constant(value_int=1))
    return op.ScatterND(counting, op.Unsqueeze(permutation, _integers(1)), counting)


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.detectors.nms.default: _nms,
    torch.ops.detectors.roi_align.default: _roi_align,
}
