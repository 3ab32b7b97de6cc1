"""UFF's elementwise operators and reductions."""

from collections.abc import Callable

import numpy as np

from trt.importing import arithmetic
from trt.importing.arithmetic import as_float, elementwise
from trt.importing.layout import reshape, transpose
from trt.importing.values import Value, constant, node, require_fixed
from trt.uff.graph import Node
from trt.uff.orders import beneath_transposes


def unary(operate: str | Callable[[Value], Value]) -> Callable[[Node, Value], Value]:
    def convert(source: Node, x: Value) -> Value:
        [beneath], order = beneath_transposes([_without_batch_size(x)])
        return transpose(
            elementwise(operate, beneath) if isinstance(operate, str) else operate(beneath), order
        )

    return convert


def binary(operator: str) -> Callable[[Node, Value, Value], Value]:
    def convert(source: Node, left: Value, right: Value) -> Value:
        operands = [left, right]
        # Only a product of sizes keeps its meaning when one of them is the free batch size.
        if operator != "Mul" or not all(map(_holds_integers, operands)):
            operands = [*map(_without_batch_size, operands)]
        beneath, order = beneath_transposes(operands)
        return transpose(elementwise(operator, *beneath), order)

    return convert


def leaky_relu(source: Node, x: Value) -> Value:
    return unary(lambda beneath: elementwise("LeakyRelu", beneath, alpha=source.number("alpha")))(source, x)


def softmax(source: Node, x: Value) -> Value:
    """The converter writes axis 0 for TensorFlow's Softmax, which takes the last."""
    [beneath], order = beneath_transposes([x])
    return transpose(arithmetic.softmax(beneath, order[x.axis(source.integer("axis", 0) or -1)]), order)


def reduction(operator: str) -> Callable[[Node, Value], Value]:
    def convert(source: Node, x: Value) -> Value:
        axes = [x.axis(axis) for axis in source.integers("axes")]
        kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
        if operator == "ReduceProd" and x.array is not None:
            return constant(np.prod(x.array, tuple(axes), keepdims=source.flag("keepdims")), x.array.dtype)
        [beneath], order = beneath_transposes([_without_batch_size(x)])
        reduced = arithmetic.reduce(operator, beneath, [order[axis] for axis in axes])
        if source.flag("keepdims"):
            return transpose(reduced, order)
        places = [place for axis, place in enumerate(order) if axis not in axes]
        return reshape(reduced if places == sorted(places) else transpose(reduced, order), kept)

    return convert


def arg_extreme(source: Node, x: Value) -> Value:
    axis = x.axis(source.integer("axis"))
    require_fixed(x.shape[axis])
    return as_float(node(source.operation, [x], x.shape[:axis] + x.shape[axis + 1 :], axis=axis, keepdims=0))


def _holds_integers(x: Value) -> bool:
    return x.array is not None and x.array.dtype.kind == "i"


def _without_batch_size(x: Value) -> Value:
    if x.array is not None and _holds_integers(x):
        require_fixed(*x.array.ravel().tolist())
    return x
