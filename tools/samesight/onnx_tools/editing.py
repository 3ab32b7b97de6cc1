"""Small steps that the rewrites share."""

from collections.abc import Sequence
from typing import Any

import onnx_ir as ir

from samesight.base.arrays import Array

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def is_float_product(node: ir.Node) -> bool:
    is_product = node.op_type in PRODUCTS and not node.domain
    return is_product and any(value is not None and value.dtype == ir.DataType.FLOAT for value in node.inputs)


def layer_name(node: ir.Node) -> str:
    """That of its output, since a node's own may be missing or repeated."""
    return str(node.outputs[0].name)


def constant(graph: ir.Graph, values: Array, name: str) -> ir.Value:
    value = ir.Value(name=f"{name}_{len(graph.initializers)}", const_value=ir.tensor(values))
    graph.register_initializer(value)
    return value


def append(graph: ir.Graph, operator: str, inputs: Sequence[ir.Value | None], **attributes: Any) -> ir.Value:
    """A new node's output. The graph is sorted at the end."""
    domain, _, name = operator.rpartition(".")
    node = ir.node(name, inputs, attributes, domain=domain)
    graph.append(node)
    return node.outputs[0]


def operand(node: ir.Node | None, index: int) -> ir.Value:
    value = node.inputs[index] if node else None
    if value is None:
        raise ValueError("a node lacks an input")
    return value


def known(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()
