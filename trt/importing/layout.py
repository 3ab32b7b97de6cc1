"""Operations that move elements about. On constants they happen at once."""

import math
from collections.abc import Sequence

import numpy as np

from samesight import SamesightError
from trt.importing.values import Value, checked_shape, constant, integers, is_free, node, require_fixed


def reshape(x: Value, sizes: Sequence[int]) -> Value:
    """One size may be -1."""
    count, known = math.prod(x.shape), math.prod(size for size in sizes if size != -1)
    shape = tuple(count // known if size == -1 and known else size for size in sizes)
    if math.prod(shape) != count or list(sizes).count(-1) > 1 or min(shape, default=1) < 1:
        raise SamesightError(f"shape {x.shape} cannot become {tuple(sizes)}. Check the input's shape.")
    if shape == x.shape:
        return x
    if x.array is not None:
        return constant(x.array.reshape(shape), x.array.dtype)
    require_fixed(*shape[1:])
    return node("Reshape", [x, integers([-1 if is_free(size) else size for size in shape])], shape)


def transpose(x: Value, order: Sequence[int]) -> Value:
    """Two in a row become one, or none."""
    if sorted(order) != list(range(x.rank)):
        raise SamesightError(f"{tuple(order)} is not an order of {x.rank} axes. Correct the order.")
    if x.array is not None:
        return constant(x.array.transpose(order), x.array.dtype)
    if x.operator == "Transpose":
        x, order = x.inputs[0], [x.attributes["perm"][axis] for axis in order]
    if list(order) == sorted(order):
        return x
    return node("Transpose", [x], [x.shape[axis] for axis in order], perm=list(order))


def inverse(order: Sequence[int]) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    axis = parts[0].axis(axis)
    if len({(part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise SamesightError(f"shapes {shapes} cannot be joined along axis {axis}. Check the input's shape.")
    if len(parts) == 1:
        return parts[0]
    require_fixed(*(part.shape[axis] for part in parts))
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    arrays = [part.array for part in parts if part.array is not None]
    if len(arrays) == len(parts):
        checked_shape(shape)
        return constant(np.concatenate(arrays, axis), np.result_type(*arrays))
    return node("Concat", parts, shape, axis=axis)


def cut(x: Value, slices: Sequence[slice]) -> Value:
    """`x[slices]`, as in NumPy."""
    if x.array is not None:
        return constant(x.array[tuple(slices)], x.array.dtype)
    shape = list(x.shape)
    bounds = []
    for axis, part in enumerate(slices):
        kept = range(x.shape[axis])[part]
        if kept != range(x.shape[axis]):
            require_fixed(x.shape[axis])
            # In ONNX, as in Python, a stop of -1 would count from the end.
            bounds.append((kept.start, kept.stop if kept.stop >= 0 else -x.shape[axis] - 1, axis, kept.step))
            shape[axis] = len(kept)
    return node("Slice", [x, *map(integers, zip(*bounds, strict=True))], shape) if bounds else x


def cut_axis(x: Value, axis: int, start: int, stop: int) -> Value:
    return cut(x, [slice(None)] * axis + [slice(start, stop)])


def pad(x: Value, before: Sequence[int], after: Sequence[int]) -> Value:
    """With zeros."""
    if not any([*before, *after]):
        return x
    if min(*before, *after) < 0:
        raise SamesightError("its padding is negative. Correct the padding.")
    margins = [first + last for first, last in zip(before, after, strict=True)]
    require_fixed(*(size for size, margin in zip(x.shape, margins, strict=True) if margin))
    shape = [size + margin for size, margin in zip(x.shape, margins, strict=True)]
    return node("Pad", [x, integers([*before, *after])], shape)
