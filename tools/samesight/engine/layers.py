"""Pooling, resizing, normalisation and arithmetic, as operations."""

from collections.abc import Sequence
from math import prod

import numpy as np

from samesight.engine import packing
from samesight.engine.builder import Builder, Unsupported, require
from samesight.engine.graph import Graph, Node
from samesight.engine.operations import RANK, Kind, Operation, Window
from samesight.engine.products import CHANNELS_LAST, maps, window_of
from samesight.engine.views import Shape, View, collapsed, last

ARITHMETIC = {
    "Add": Kind.ADD,
    "Sub": Kind.SUBTRACT,
    "Mul": Kind.MULTIPLY,
    "Div": Kind.DIVIDE,
    "PRelu": Kind.PRELU,
}
_OPSET_OF_BROADCASTING, _OPSET_OF_REGIONS = 7, 11


def _broadcasts_to(shape: Shape, whole: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(own in (1, length) for own, length in pairs)


def _elementwise(builder: Builder, node: Node, kind: Kind, *inputs: View) -> View:
    """The result lies as the largest input that is computed does."""
    shape = builder.graph.shapes[node.outputs[0]]
    leader = max(inputs, key=lambda view: (prod(view.shape), view.buffer.array is None))
    output = builder.room(node.outputs[0], leader.broadcast(shape).order)
    builder.elementwise(kind, output, *inputs, activation=node.epilogue.activation)
    return output


def activation(builder: Builder, node: Node) -> View:
    return _elementwise(builder, node, Kind.COPY, builder.view(node.inputs[0]))


def arithmetic(builder: Builder, node: Node) -> View:
    require(builder.graph.opset >= _OPSET_OF_BROADCASTING and all(map(builder.graph.is_floats, node.inputs)))
    require(node.op != "PRelu" or _broadcasts_to(*map(builder.graph.shapes.__getitem__, node.inputs[::-1])))
    return _elementwise(builder, node, ARITHMETIC[node.op], *map(builder.view, node.inputs))


def square(builder: Builder, node: Node) -> View:
    require(builder.graph.scalar(node.inputs[1]) == 2)
    return _elementwise(builder, node, Kind.MULTIPLY, *[builder.view(node.inputs[0])] * 2)


def negation(builder: Builder, node: Node) -> View:
    return _elementwise(builder, node, Kind.MULTIPLY, builder.view(node.inputs[0]), builder.fixed(-1))


def batch_norm(builder: Builder, node: Node) -> View:
    graph, given = builder.graph, builder.view(node.inputs[0])
    require(len(node.outputs) == 1 and not node.attributes.get("training_mode"))
    require(
        all(name in graph.constants and graph.shapes[name] == given.shape[1:2] for name in node.inputs[1:])
    )
    factors = packing.scale_and_shift(graph, [node], np.zeros(given.shape[1]))
    scale, shift = (builder.fixed(each.reshape(-1, *[1] * (len(given.shape) - 2))) for each in factors)
    scaled = View.dense(given.shape, given.order)
    builder.elementwise(Kind.MULTIPLY, scaled, given, scale)
    return _elementwise(builder, node, Kind.ADD, scaled, shift)


def pool(builder: Builder, node: Node) -> View:
    given, shape = builder.view(node.inputs[0]), builder.graph.shapes[node.outputs[0]]
    require(len(node.outputs) == 1)
    window, after = window_of(node, node.attributes.get("kernel_shape", given.shape[2:]), given.shape, shape)
    require(window.dilation == (1, 1))
    counts = []
    for axis in (0, 1):
        starts = np.arange(shape[2 + axis]) * window.stride[axis] - window.padding[axis]
        ends, length = starts + window.size[axis], given.shape[2 + axis]
        require(0 < ends[0] <= length + after[axis] and starts[-1] < length)
        counts_padding = node.attributes.get("count_include_pad")
        bounds = (-window.padding[axis], length + after[axis]) if counts_padding else (0, length)
        counts.append(ends.clip(*bounds) - starts.clip(*bounds))
    kind = Kind.MAXIMUM_POOL if "Max" in node.op else Kind.AVERAGE_POOL
    given, output = builder.dense_along(given, 1), builder.allocate(node.outputs[0], CHANNELS_LAST)
    builder.emit(
        Operation(kind, maps(output), maps(given), builder.fixed(1 / np.outer(*counts)), window=window)
    )
    return output


def _scales_only_maps(graph: Graph, node: Node) -> bool:
    """A scale a little over 1 leaves the number of channels or images as it is, but not their values."""
    get = node.attributes.get
    given = graph.constants.get(node.input(1 if graph.opset < _OPSET_OF_REGIONS else 2))
    scales = given.load().tolist() if given else get("scales")
    places = [at for at, axis in enumerate(get("axes") or range(4)) if axis % 4 < 2]
    if scales:
        return all(scales[at] == 1 for at in places)
    return not places or get("keep_aspect_ratio_policy", b"stretch") == b"stretch"


def resize(builder: Builder, node: Node) -> View:
    """ONNX has many rules for where a pixel comes from. Resizing the coordinates themselves follows them all."""
    graph, get, given = builder.graph, node.attributes.get, builder.view(node.inputs[0])
    shape, mode = graph.shapes[node.outputs[0]], get("mode", b"nearest")
    require(len(shape) == 4 and shape[:2] == given.shape[:2] and mode in (b"nearest", b"linear"))
    require(not get("antialias") and get("coordinate_transformation_mode") != b"tf_crop_and_resize")
    require(_scales_only_maps(graph, node))

    def sampled(axis: int) -> list[float]:
        ramp = np.indices(given.shape, np.float32, sparse=True)[axis] + np.zeros(given.shape, np.float32)
        result = np.moveaxis(graph.probe(node, ramp), axis, 0)[:, 0, 0, 0]
        return list(result.clip(0, given.shape[axis] - 1))

    key = (
        node.outputs[0],
        given.shape,
        shape,
        *(graph.constants[name].key for name in node.inputs[1:] if name),
    )
    coordinates = builder.stored(key, lambda: np.array([*sampled(2), *sampled(3)], np.float32))
    given, output = builder.dense_along(given, 1), builder.allocate(node.outputs[0], CHANNELS_LAST)
    builder.emit(
        Operation(
            Kind.NEAREST if mode == b"nearest" else Kind.BILINEAR, maps(output), maps(given), coordinates
        )
    )
    return output


def _rows(output: View, given: View, axis: int) -> tuple[View, View]:
    order = last(axis, given.order)
    first, second = collapsed([output.transposed(order), given.transposed(order)], range(len(order) - 1))
    require(len(first.shape) <= RANK)
    return first, second


def _along(builder: Builder, node: Node, axis: int) -> tuple[View, tuple[View, View]]:
    """The output, and it and the input as rows along this axis."""
    given = builder.dense_along(builder.view(node.inputs[0]), axis)
    output = builder.allocate(node.outputs[0], last(axis, given.order))
    return output, _rows(output, given, axis)


def softmax(builder: Builder, node: Node) -> View:
    axis = builder.graph.softmax_axis(node)
    if axis is None:
        raise Unsupported
    output, rows = _along(builder, node, axis)
    builder.emit(Operation(Kind.SOFTMAX, *rows, activation=node.epilogue.activation))
    return output


def layer_norm(builder: Builder, node: Node) -> View:
    shape = builder.view(node.inputs[0]).shape
    require(len(node.outputs) == 1 and shape and node.attributes.get("axis", -1) in (-1, len(shape) - 1))
    scale, bias = (builder.view(name) if name else None for name in (node.input(1), node.input(2)))
    require(all(each.shape == shape[-1:] and each.is_dense_along(0) for each in (scale, bias) if each))
    output, rows = _along(builder, node, -1)
    builder.emit(Operation(Kind.LAYER_NORM, *rows, scale, bias, epsilon=node.attributes.get("epsilon", 1e-5)))
    return output


def _reduced_axes(builder: Builder, node: Node, rank: int) -> Sequence[int]:
    require(not node.input(1) or node.input(1) in builder.graph.constants)
    axes = (
        builder.graph.constants[node.input(1)].load().tolist()
        if node.input(1)
        else node.attributes.get("axes")
    )
    require(axes)
    return sorted({axis % rank for axis in axes or ()})


def reduction(builder: Builder, node: Node) -> View:
    given, shape = builder.view(node.inputs[0]), builder.graph.shapes[node.outputs[0]]
    axes = _reduced_axes(builder, node, len(given.shape))
    kept = [axis for axis in range(len(given.shape)) if axis not in axes]
    count = prod(given.shape[axis] for axis in axes)
    factor = 1 / count if node.op == "ReduceMean" else 1
    output = View.dense(tuple(given.shape[axis] for axis in kept))
    given = given.transposed([*kept, *axes])
    if len(kept) == 2 and len(axes) <= 2 and given.strides[1] == 1:
        given = given.split((*output.shape, *[1] * (2 - len(axes)), *given.shape[2:]))
        window, pooled = Window((given.shape[2], given.shape[3])), maps(output.split((*output.shape, 1, 1)))
        builder.emit(
            Operation(Kind.AVERAGE_POOL, pooled, maps(given), builder.fixed([factor]), window=window)
        )
    else:
        given = builder.dense_along(builder.reshaped(given, (*output.shape, count)), -1)
        builder.emit(Operation(Kind.SUM, *_rows(output.split((*output.shape, 1)), given, -1), factor=factor))
    return output.split(shape)
