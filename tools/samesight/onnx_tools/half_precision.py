"""fp16 and bf16, for the layers that gain from them.

Convolutions and matrix products are halved, and so are the cheap layers on the way from one to the next. What leads to
no product, such as decoding boxes, stays in fp32, and so do softmax and layer norm: a coordinate of 1,000 has steps
of half a pixel in fp16, and of 4 in bf16.
"""

from collections.abc import Collection, Sequence

import numpy as np
import onnx_ir as ir

from samesight.onnx_tools.editing import (
    PRODUCTS,
    append,
    constant,
    is_float_product,
    known,
    layer_name,
    operand,
)

_FLOAT = ir.DataType.FLOAT
# These compute on their first input, and these on all of them.
_UNARY = {
    *("Relu", "LeakyRelu", "Elu", "Gelu", "Erf", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Identity"),
    *(
        "MaxPool",
        "AveragePool",
        "GlobalAveragePool",
        "GlobalMaxPool",
        "Resize",
        "DepthToSpace",
        "SpaceToDepth",
    ),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Split"),
}
_VARIADIC = {"Add", "Sub", "Mul", "Sum", "Max", "Min", "Concat", "Clip", "PRelu", "BatchNormalization"}


def to_half_precision(graph: ir.Graph, half: ir.DataType, chosen: Sequence[ir.Node]) -> None:
    narrowed: dict[ir.Value, ir.Value] = {}
    for node in chosen:
        for index, value in _operands(node):
            if value not in narrowed:
                values = known(value)
                narrowed[value] = (
                    append(graph, "Cast", [value], to=half.value)
                    if values is None
                    else constant(graph, values.astype(half.numpy()), f"{value.name}_half")
                )
            node.replace_input_with(index, narrowed[value])
        for output in node.outputs[: None if node.op_type == "Split" else 1]:
            narrowed[_widened(graph, output, half)] = output


def _widened(graph: ir.Graph, value: ir.Value, half: ir.DataType) -> ir.Value:
    """The value's name and readers go to an fp32 copy of it, which is dropped if none of them stays."""
    readers = list(value.uses())
    wide = append(graph, "Cast", [value], to=_FLOAT.value)
    wide.shape, wide.dtype = value.shape, _FLOAT
    wide.name, value.name = value.name, f"{value.name}_half"
    value.type = ir.TensorType(half)
    for reader, index in readers:
        reader.replace_input_with(index, wide)
    graph.outputs[:] = [wide if output is value else output for output in graph.outputs]
    return wide


def _operands(node: ir.Node) -> list[tuple[int, ir.Value]]:
    count = 1 if node.op_type in _UNARY else None
    return [(index, value) for index, value in enumerate(node.inputs[:count]) if value is not None]


def half_precision_nodes(graph: ir.Graph, half: ir.DataType, kept: Collection[str] = ()) -> list[ir.Node]:
    """In the graph's order. kept: products that stay in fp32, and with them the cheap layers that they feed."""
    largest = float(np.finfo(np.float16).max) if half == ir.DataType.FLOAT16 else np.inf

    def fits(value: ir.Value) -> bool:
        values = known(value)
        return values is not None and not (np.isfinite(values) & (np.abs(values) > largest)).any()

    fed: dict[ir.Node, None] = {}
    for node in graph:
        values = [value for _, value in _operands(node)]
        from_half = [value.producer() in fed for value in values]
        if is_float_product(node):
            able = layer_name(node) not in kept and all(
                known(value) is None or fits(value) for value in values
            )
        else:
            follows = node.op_type in _UNARY | _VARIADIC and not node.domain and any(from_half)
            able = follows and all(
                halved or fits(value) for halved, value in zip(from_half, values, strict=True)
            )
        if able:
            fed[node] = None
    chosen: dict[ir.Node, None] = {}
    for node in reversed(fed):
        if is_float_product(node) or any(reader in chosen for reader in node.successors()):
            chosen[node] = None
    return list(reversed(chosen))


def all_but(graph: ir.Graph, kept: Collection[str]) -> list[ir.Node]:
    """For a subgraph, which does not show what feeds it or what it leads to."""
    able = (node for node in graph if node.op_type in {*PRODUCTS, *_UNARY, *_VARIADIC} and not node.domain)
    return [node for node in able if operand(node, 0).dtype == _FLOAT and layer_name(node) not in kept]
