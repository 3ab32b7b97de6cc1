"""What the proposals of MMRotate's detectors need besides our operators, for `torch.onnx.export(dynamo=False)`."""

import math
from typing import Any

import torch
from torch.onnx import symbolic_helper, symbolic_opset13

from npu_ops.exporting.values import ONNX_TYPES


def _constant(graph: Any, value: Any, dtype: torch.dtype) -> Any:
    return graph.op("Constant", value_t=torch.tensor(value, dtype=dtype, device="cpu"))


def upright_nms(
    graph: Any,
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    max_num: int,
) -> Any:
    """As mmcv's `NMSop`. Its own translation fails from torch 1.13, and mmcv 2 has none."""
    boxes, scores = (graph.op("Cast", each, to_i=ONNX_TYPES[torch.float32]) for each in (boxes, scores))
    boxes = graph.op("Add", boxes, _constant(graph, [[[0, 0, offset, offset]]], torch.float32))
    kept = graph.op(
        "NonMaxSuppression",
        boxes,
        graph.op("Unsqueeze", scores, _constant(graph, [0, 1], torch.int64)),
        _constant(graph, [max_num if max_num > 0 else 2**31 - 1], torch.int64),
        _constant(graph, [iou_threshold], torch.float32),
        *([_constant(graph, [score_threshold], torch.float32)] if score_threshold > 0 else []),
    )
    return graph.op("Gather", kept, _constant(graph, 2, torch.int64), axis_i=1)


def atan2(graph: Any, y: Any, x: Any) -> Any:
    """torch exports it only from 2.1."""
    zero, one, pi = (_constant(graph, value, y.type().dtype()) for value in (0, 1, math.pi))

    def signed(value: Any, by: Any) -> Any:
        # By the reciprocal, -0 is negative.
        is_negative = graph.op(
            "Or", graph.op("Less", by, zero), graph.op("Less", graph.op("Div", one, by), zero)
        )
        return graph.op("Mul", value, graph.op("Where", is_negative, graph.op("Neg", one), one))

    slope = graph.op("Where", graph.op("Equal", y, zero), zero, graph.op("Abs", graph.op("Div", y, x)))
    is_left = graph.op("Less", signed(one, x), zero)
    angle = graph.op("Atan", slope)
    return signed(graph.op("Where", is_left, graph.op("Sub", pi, angle), angle), y)


def repeat_interleave(graph: Any, values: Any, repeats: Any, dim: Any, *rest: Any) -> Any:
    """torch's own adds the rank to a negative `dim` in place, and so changes every other -1 of the graph."""
    if not dim.node().mustBeNone():
        dim = _constant(graph, symbolic_helper._parse_arg(dim, "i"), torch.int64)
    exporter: Any = symbolic_opset13
    return exporter.repeat_interleave(graph, values, repeats, dim, *rest)
