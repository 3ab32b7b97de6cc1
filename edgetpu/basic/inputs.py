"""From what callers pass to a tensor's own type. edgetpu/cpp/tensor.h has the same rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgetpu.errors import ArgumentError
from edgetpu.runtimes.session import TensorInfo
from samesight.plugin import Array


def as_inputs(given: Any, tensors: Sequence[TensorInfo]) -> list[Array]:
    if len(tensors) == 1 and not isinstance(given, Mapping):
        return [_as_input(given, tensors[0])]
    names = [tensor.name for tensor in tensors]
    if isinstance(given, Mapping) and given.keys() == set(names):
        given = [given[name] for name in names]
    if not isinstance(given, list | tuple) or len(given) != len(tensors):
        raise ArgumentError(f"the inputs are {names}. Give a list in that order, or a dict with those keys.")
    return list(map(_as_input, given, tensors))


def _as_input(given: Any, tensor: TensorInfo) -> Array:
    try:
        raw = isinstance(given, bytes | bytearray)
        values = np.frombuffer(given, tensor.dtype) if raw else np.asarray(given)
    except ValueError as error:
        raise ArgumentError(
            f"the input {tensor.name!r} is no array ({error}). Give {tensor.dtype} values."
        ) from error
    # Equal sizes with the axes in another order would give wrong answers without a word.
    if values.size != tensor.size or (
        values.shape != tensor.shape and not _same_order(values.shape, tensor.shape)
    ):
        raise ArgumentError(
            f"the input {tensor.name!r} takes {tensor.size} values, flat or as {list(tensor.shape)}, "
            f"and got {list(values.shape)}. Resize it to the input's shape."
        )
    return np.ascontiguousarray(values if values.dtype == tensor.dtype else _converted(values, tensor))


def _same_order(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    mine, theirs = ([length for length in shape if length != 1] for shape in (given, wanted))
    return len(mine) <= 1 or mine == theirs


def signed_pixels(pixels: Array) -> Array:
    """uint8 less 128, as int8."""
    return np.asarray(pixels ^ np.uint8(128)).view(np.int8)


def _converted(values: Array, tensor: TensorInfo) -> Array:
    kind, pixels = values.dtype.kind, values.dtype == np.uint8
    if pixels and tensor.dtype == np.int8:
        return signed_pixels(values)
    if tensor.dtype.kind == "f" and kind in "fiu" and not pixels:
        return values.astype(tensor.dtype)
    if tensor.dtype.kind in "iu":
        limits = np.iinfo(tensor.dtype)
        if kind == "f" and tensor.scale:
            codes = np.rint(values / np.float32(tensor.scale)) + tensor.zero_point
            return np.asarray(np.fmin(np.fmax(codes, limits.min), limits.max), tensor.dtype)
        if kind in "iu" and limits.min <= values.min(initial=0) and values.max(initial=0) <= limits.max:
            return values.astype(tensor.dtype)
    raise ArgumentError(
        f"the input {tensor.name!r} takes {tensor.dtype}, and got {values.dtype}. Convert it, as the model was trained."
    )
