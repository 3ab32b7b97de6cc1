"""UFF's operators that rearrange, and the arithmetic on shapes that Keras leaves in a graph."""

import math

import numpy as np

from samesight import SamesightError
from trt.importing import layout
from trt.importing.values import MOST_AXES, Value, constant, integers, is_free
from trt.uff.graph import Node
from trt.uff.orders import beneath_transposes
from trt.uff.schema import DTYPES


def known_integers(value: Value) -> list[int]:
    if value.array is None or value.array.dtype.kind != "i" or value.array.size > 2 * MOST_AXES:
        raise SamesightError(
            "its sizes are not a short list of constants. Export the model with fixed sizes."
        )
    return [int(number) for number in value.array.ravel()]


def const(source: Node) -> Value:
    dtype_code, shape = source.field("dtype", "dtype"), source.integers("shape")
    if dtype_code not in DTYPES:
        raise SamesightError("it does not hold numbers. Name outputs that do not need it.")
    dtype, content = np.dtype(DTYPES[dtype_code]), source.field("values", "blob")
    if min(shape, default=0) < 0 or len(content) != math.prod(shape) * dtype.itemsize:
        raise SamesightError(
            f"its {len(content)} bytes do not fit shape {tuple(shape)}. Convert the model again."
        )
    return constant(
        np.frombuffer(content, dtype).reshape(shape), np.int64 if dtype.kind == "i" else np.float32
    )


def shape(source: Node, x: Value) -> Value:
    return integers(x.shape)


def reshape(source: Node, x: Value, target: Value) -> Value:
    sizes = known_integers(target)
    # TensorRT took the first size for the batch's, so files fix it at whatever the export used.
    if x.rank and is_free(x.shape[0]) and sizes:
        holds_one_image = math.prod(sizes[1:]) == math.prod(x.shape[1:]) or (sizes[0] == 1 and -1 in sizes)
        sizes[0] = x.shape[0] if holds_one_image else sizes[0]
    return layout.reshape(x, sizes)


def flatten(source: Node, x: Value) -> Value:
    return layout.reshape(x, (x.shape[0], -1))


def squeeze(source: Node, x: Value) -> Value:
    named = [x.axis(axis) for axis in source.integers("axes")]
    axes = named or [axis for axis, size in enumerate(x.shape) if size == 1]
    return layout.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def expand_dims(source: Node, x: Value) -> Value:
    axis = Value((*x.shape, 1)).axis(source.integer("axis"))
    return layout.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def transpose(source: Node, x: Value) -> Value:
    return layout.transpose(x, source.integers("permutation"))


def concat(source: Node, first: Value, *rest: Value) -> Value:
    parts, order = beneath_transposes([first, *rest])
    return layout.transpose(layout.concatenate(parts, order[first.axis(source.integer("axis"))]), order)


def stack(source: Node, first: Value, *rest: Value) -> Value:
    return layout.concatenate([expand_dims(source, x) for x in (first, *rest)], source.integer("axis"))


def pad(source: Node, x: Value, paddings: Value) -> Value:
    [beneath], order = beneath_transposes([x])
    margins = np.reshape(known_integers(paddings), (x.rank, 2))[layout.inverse(order)]
    return layout.transpose(layout.pad(beneath, *margins.T.tolist()), order)


def strided_slice(source: Node, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    open_starts, open_stops, dropped = (
        {axis for axis in range(x.rank) if source.integer(mask, 0) >> axis & 1}
        for mask in ("begin_mask", "end_mask", "shrink_axis_mask")
    )
    slices = []
    for axis, (start, stop, step) in enumerate(zip(*map(known_integers, (begin, end, strides)), strict=True)):
        if axis in dropped:
            slices.append(slice(start, start + 1 or None))
        else:
            slices.append(
                slice(None if axis in open_starts else start, None if axis in open_stops else stop, step)
            )
    part = layout.cut(x, slices)
    return layout.reshape(part, [size for axis, size in enumerate(part.shape) if axis not in dropped])
