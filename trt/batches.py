"""From what `predict` is given to the batches that a model takes, and back."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from samesight import SamesightError
from samesight.plugin import Array, explained
from trt.nodes import Node, Shape, described, find
from trt.runtime.dlpack import DeviceView, is_on_device

Value = Array | DeviceView


def by_name(given: Any, nodes: Sequence[Node]) -> dict[str, Any]:
    names = [node.name for node in nodes]
    if not isinstance(given, Mapping):
        if len(nodes) > 1:
            raise SamesightError(f"the model has the inputs {', '.join(names)}. Give a dict with those keys.")
        return {names[0]: given}
    for name in given:
        find(nodes, name, "input")
    if missing := [name for name in names if name not in given]:
        raise SamesightError(f"the input {missing[0]} is missing. Give all of {', '.join(names)}.")
    return {name: given[name] for name in names}


def channels_last(given: Any, node: Node) -> Any:
    """TensorRT's UFF parser took NCHW for TensorFlow's NHWC, and so does this, where the shape shows it."""
    wanted = tuple(node.shape or ())[1:]
    if (
        isinstance(given, np.ndarray)
        and len(wanted) == 3
        and wanted != given.shape[-3:] == (wanted[2], *wanted[:2])
    ):
        return np.moveaxis(given, -3, -1)
    return given


def as_value(given: Any, node: Node, batch_size: int, stream: int | None) -> Value:
    """In the node's type and in a shape that it takes. stream: the one that will read it, or None on the CPU."""
    if not is_on_device(given):
        with explained(f"the input {node.name} is no array of {node.dtype}", "Convert it."):
            values = np.asarray(given)
            converted = values.astype(node.dtype, "C", copy=False)
            if values.dtype.kind not in "fiub" or not (
                converted is values or converted.dtype.kind not in "iub" or np.array_equal(converted, values)
            ):
                raise ValueError(f"its {values.dtype} values would change")
        return converted.reshape(_fitting_shape(values.shape, node, batch_size))
    if stream is None:
        raise SamesightError(
            f"the input {node.name} is on a GPU, and the predictor on the CPU. Copy it to the host."
        )
    view = DeviceView.of(given, stream, node.name)
    if view.dtype != node.dtype:
        raise SamesightError(
            f"the input {node.name} takes {node.dtype}, and got {view.dtype}. Convert it on the GPU."
        )
    return view._replace(shape=_fitting_shape(view.shape, node, batch_size))


def _fitting_shape(shape: Shape, node: Node, batch_size: int) -> Shape:
    if not node.shape:
        return shape
    one = node.shape[1:]
    whole = shape
    if len(shape) == 1 and one and None not in one:
        size = math.prod(length or 1 for length in one)
        whole = shape if shape[0] % size else (shape[0] // size, *(length or 1 for length in one))
    elif len(shape) == len(one):
        whole = (1, *shape)
    least, most = (node.min_shape or ())[1:], (node.max_shape or ())[1:]
    if len(whole) != len(node.shape):
        fits = False
    elif most:
        fits = all(low <= length <= high for low, length, high in zip(least, whole[1:], most, strict=True))
    else:
        fits = all(wanted in (None, length) for wanted, length in zip(one, whole[1:], strict=True))
    if not fits or not 1 <= whole[0] <= max(batch_size, node.shape[0] or 1):
        each = f"{described(least)} to {described(most)}" if least != most else described(one)
        raise SamesightError(
            f"the input {node.name} takes up to {max(batch_size, node.shape[0] or 1)} of {each}, and got "
            f"{described(shape)}. Check its size and the order of its axes, or the predictor's batch_size."
        )
    return whole


def in_parts(values: Mapping[str, Value], fixed: int) -> Iterator[dict[str, Array]]:
    """For a model whose batch has one length. The last part is filled up with copies, which are valid inputs."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    if len(arrays) < len(values) or len({len(array) for array in arrays.values()}) > 1:
        raise SamesightError(
            f"the model's batch is fixed at {fixed}. Give that many, or arrays of one length on the host."
        )
    count = len(next(iter(arrays.values())))
    for start in range(0, count, fixed):
        yield {
            name: array.take(range(start, start + fixed), 0, mode="clip") for name, array in arrays.items()
        }


def joined(parts: Sequence[Array], fixed: int, count: int, name: str) -> Array:
    if any(part.shape[:1] != (fixed,) or part.shape != parts[0].shape for part in parts):
        raise SamesightError(
            f"the output {name} has no batch axis, and the model's batch is fixed. Give {fixed} at a time."
        )
    return np.concatenate(parts)[:count]
