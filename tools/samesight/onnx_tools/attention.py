"""Attention in a quantised graph. Its two products have no weights, so int8 passes them over."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from samesight.base.arrays import Array
from samesight.onnx_tools.editing import is_float_product, known, operand
from samesight.onnx_tools.half_precision import to_half_precision
from samesight.onnx_tools.quantising import largest_magnitudes

# Scaling, masks and biases, which may stand between the products and the softmax.
_BETWEEN = {"Add", "Cast", "Div", "Identity", "Mul", "Reshape", "Sub", "Where"}
# Other images may give larger values than those of the calibration.
_LARGEST = float(np.finfo(np.float16).max) / 4


def halve_attention(model: ir.Model, batches: Sequence[Mapping[str, Array]]) -> None:
    """Both products of each attention go to fp16, if what they read and write on `batches` is well inside its range."""
    model.graph.sort()
    pairs = [
        (first, second)
        for softmax in model.graph
        if softmax.op_type == "Softmax"
        for first in _products_beside(softmax, before=True)
        for second in _products_beside(softmax, before=False)
    ]
    if not pairs:
        return
    held = {node: (operand(node, 0), operand(node, 1), node.outputs[0]) for pair in pairs for node in pair}
    values = list(dict.fromkeys(value for own in held.values() for value in own))
    largest = dict(zip(values, largest_magnitudes(model, values, batches), strict=True))
    fit = {node for node, own in held.items() if all(largest[value] < _LARGEST for value in own)}
    chosen = {node for pair in pairs if fit.issuperset(pair) for node in pair}
    to_half_precision(model.graph, ir.DataType.FLOAT16, [node for node in model.graph if node in chosen])


def _products_beside(softmax: ir.Node, before: bool) -> Iterator[ir.Node]:
    waiting, seen = [softmax], {softmax}
    while waiting:
        node = waiting.pop()
        for other in node.predecessors() if before else node.successors():
            if other in seen:
                continue
            seen.add(other)
            if other.op_type in _BETWEEN:
                waiting.append(other)
            elif other.op_type == "MatMul" and is_float_product(other) and not _has_weights(other):
                yield other


def _has_weights(product: ir.Node) -> bool:
    is_rounded = any(node.op_type == "DequantizeLinear" for node in product.predecessors())
    return is_rounded or any(known(value) is not None for value in product.inputs)
