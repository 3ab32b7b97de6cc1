"""Elementwise operations and reductions. On constants, the common ones happen at once."""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from samesight import SamesightError
from trt.importing.values import Array, Value, checked_shape, constant, integers, node, require_fixed

_NUMPY: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Div": np.divide,
    "Exp": np.exp,
    "Log": np.log,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
}


def elementwise(operator: str, *operands: Value | float, **attributes: Any) -> Value:
    """The operands broadcast, as in NumPy."""
    values = [operand if isinstance(operand, Value) else constant(operand) for operand in operands]
    shape = _broadcast(values)
    arrays = [value.array for value in values if value.array is not None]
    if operator in _NUMPY and len(arrays) == len(values):
        with np.errstate(all="ignore"):
            return constant(_NUMPY[operator](*arrays), np.result_type(*arrays))
    if operator in ("Add", "Mul") and len(arrays) == 1:
        x = next(value for value in values if value.array is None)
        if x.shape == shape and _is_per_channel(arrays[0], x):
            terms = arrays[0].ravel()
            return _scale_channels(x, 1, terms) if operator == "Add" else _scale_channels(x, terms, 0)
    return node(operator, values, shape, **attributes)


def linear(x: Value, scale: float, shift: float = 0) -> Value:
    scaled = x if scale == 1 else elementwise("Mul", x, scale)
    return scaled if shift == 0 else elementwise("Add", scaled, shift)


def clip(x: Value, lowest: float, highest: float) -> Value:
    return node("Clip", [x, constant(lowest), constant(highest)], x.shape)


def as_float(x: Value) -> Value:
    return node("Cast", [x], x.shape, to=1)


def softmax(x: Value, axis: int) -> Value:
    require_fixed(x.shape[x.axis(axis)])
    return node("Softmax", [x], x.shape, axis=x.axis(axis))


def reduce(operator: str, x: Value, axes: Sequence[int]) -> Value:
    """The reduced axes stay, with size 1."""
    axes = sorted({x.axis(axis) for axis in axes})
    if not axes:
        return x
    require_fixed(*(x.shape[axis] for axis in axes))
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    if operator == "ReduceSum":
        return node(operator, [x, integers(axes)], shape)
    return node(operator, [x], shape, axes=axes)


def top_indices(x: Value, axis: int, count: int) -> Value:
    """int64 places of the largest elements, the largest first."""
    require_fixed(x.shape[axis])
    if count > x.shape[axis]:
        raise SamesightError(f"it asks for the best {count} of {x.shape[axis]}. Lower top_k.")
    return node("TopK", [x, integers([count])], (*x.shape[:axis], count, *x.shape[axis + 1 :]), axis=axis)


def take_along(x: Value, indices: Value, axis: int) -> Value:
    return node("GatherElements", [x, indices], indices.shape, axis=axis)


def _broadcast(values: Sequence[Value]) -> tuple[int, ...]:
    columns = list(zip_longest(*(reversed(value.shape) for value in values), fillvalue=1))
    if any(len(set(sizes) - {1}) > 1 for sizes in columns):
        shapes = " and ".join(str(value.shape) for value in values)
        raise SamesightError(f"shapes {shapes} do not match. Check the input's shape.")
    return checked_shape(max(sizes) for sizes in reversed(columns))


def _is_per_channel(array: Array, x: Value) -> bool:
    aligned = (1,) * (x.rank - array.ndim) + array.shape
    per_channel = x.rank in (2, 4) and aligned[1] == x.shape[1] == math.prod(aligned)
    return per_channel and array.ndim > 0 and array.dtype == np.float32


def _scale_channels(x: Value, scale: Array | float, shift: Array | float) -> Value:
    """The one form that `folding` merges, and that runtimes fuse with their neighbours."""
    terms = [constant(np.broadcast_to(term, x.shape[1])) for term in (scale, shift, 0, 1)]
    return node("BatchNormalization", [x, *terms], x.shape, epsilon=0.0)
