"""Greedy non-maximum suppression with fixed shapes. TensorRT-RTX cannot build ONNX's own operator."""

import numpy as np
import onnx
from onnx import helper

from samesight import SamesightError
from trt.importing.arithmetic import as_float, elementwise
from trt.importing.layout import cut_axis, transpose
from trt.importing.values import Value, constant, integers, node

MOST_PAIRS = 2**26


def survivors(boxes: Value, eligible: Value, threshold: float) -> Value:
    """boxes: (batch, classes, count, 4), the best first. eligible and the result: (batch, classes, 1, count), 1 or 0.

    A box survives if no better survivor overlaps it. Each pass applies that rule to all boxes at once, and
    settles at least one more, so the first pass that changes nothing has the greedy result.
    """
    _, classes, count, _ = boxes.shape
    if classes * count**2 > MOST_PAIRS:
        raise SamesightError(
            f"{count} boxes in each of {classes} classes are over the limit of {MOST_PAIRS:,} pairs. "
            "Give nms_param a lower top_k."
        )
    is_better = constant(np.triu(np.ones((count, count), np.float32), 1))
    suppresses = elementwise("Mul", _overlaps(boxes, threshold), is_better)
    always = constant(True, np.bool_)
    return node(
        "Loop", [integers(count), always, eligible, eligible, suppresses], eligible.shape, body=_one_pass
    )


def _overlaps(boxes: Value, threshold: float) -> Value:
    """(batch, classes, count, count): 1 where the IoU is above the threshold."""
    x0, y0, x1, y1 = (cut_axis(boxes, 3, corner, corner + 1) for corner in range(4))

    def with_every_other(operator: str, column: Value) -> Value:
        return elementwise(operator, column, transpose(column, (0, 1, 3, 2)))

    def length(start: Value, stop: Value) -> Value:
        return elementwise("Relu", elementwise("Sub", stop, start))

    width, height = (
        length(with_every_other("Max", start), with_every_other("Min", stop))
        for start, stop in ((x0, x1), (y0, y1))
    )
    common = elementwise("Mul", width, height)
    union = elementwise(
        "Sub", with_every_other("Add", elementwise("Mul", length(x0, x1), length(y0, y1))), common
    )
    return as_float(elementwise("Greater", common, elementwise("Mul", union, threshold)))


def _one_pass(name: str, eligible: str, suppresses: str) -> onnx.GraphProto:
    number, going, kept, hits, balance, survived, change, size, most, changed = (
        f"{name}:{word}"
        for word in (
            "pass",
            "going",
            "kept",
            "hits",
            "balance",
            "survived",
            "change",
            "size",
            "most",
            "changed",
        )
    )
    nodes = [
        helper.make_node("MatMul", [kept, suppresses], [hits]),
        helper.make_node("Sub", [eligible, hits], [balance]),
        helper.make_node("Relu", [balance], [survived]),
        helper.make_node("Sub", [survived, kept], [change]),
        helper.make_node("Abs", [change], [size]),
        helper.make_node("ReduceMax", [size], [most], keepdims=0),
        helper.make_node("Cast", [most], [changed], to=onnx.TensorProto.BOOL),
    ]
    declare, types, any_size = helper.make_tensor_value_info, onnx.TensorProto, [None] * 4
    inputs = [
        declare(number, types.INT64, []),
        declare(going, types.BOOL, []),
        declare(kept, types.FLOAT, any_size),
    ]
    outputs = [declare(changed, types.BOOL, []), declare(survived, types.FLOAT, any_size)]
    return helper.make_graph(nodes, f"{name}:body", inputs, outputs)
