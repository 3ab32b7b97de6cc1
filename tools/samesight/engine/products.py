"""Convolutions and matrix products, as operations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod

import numpy as np

from samesight.base.arrays import Array
from samesight.engine import packing
from samesight.engine.builder import Builder, require
from samesight.engine.graph import Graph, Node
from samesight.engine.homes import RESHAPES
from samesight.engine.operations import Function, Kind, Operation, Window
from samesight.engine.source import Constant
from samesight.engine.views import Shape, View, collapsed

CHANNELS_LAST = (0, 2, 3, 1)
# An image's planes are read as they lie. More of them would evict each other from the first-level cache.
_MOST_PLANES = 4
_MOST_TAPS = 64 * 64
_KEEPING_ZEROS = (*RESHAPES, "Transpose", "Concat", "Split", "Slice", "Pad", "MaxPool")
_Bounds = tuple[int | None, ...]
_ALL = ((None,), (None,))


def maps(view: View, groups: int = 1) -> View:
    """[image, channel, y, x] as [group, image, y, x, channel]."""
    images, channels, height, width = view.shape
    return view.split((images, groups, channels // groups, height, width)).transposed((1, 0, 3, 4, 2))


def window_of(node: Node, size: Sequence[int], given: Shape, result: Shape) -> tuple[Window, Sequence[int]]:
    """With the padding below and to the right."""
    get = node.attributes.get
    stride, dilation, pads = get("strides", (1, 1)), get("dilations", (1, 1)), get("pads", (0, 0, 0, 0))
    require(len(given) == len(pads) == 4 and len(size) == len(stride) == len(dilation) == 2)
    require(min(*size, *stride, *dilation) > 0 and min(pads) >= 0)
    if (mode := get("auto_pad", b"NOTSET")).startswith(b"SAME"):
        spans = [(result[2 + a] - 1) * stride[a] + (size[a] - 1) * dilation[a] + 1 for a in (0, 1)]
        spare = [span - length for span, length in zip(spans, given[2:], strict=True)]
        require(min(spare) >= 0 and node.op != "ConvTranspose")
        halves = [each // 2 for each in spare], [each - each // 2 for each in spare]
        pads = [*halves[0], *halves[1]] if mode == b"SAME_UPPER" else [*halves[1], *halves[0]]
    return Window(tuple(size), tuple(stride), tuple(dilation), tuple(pads[:2])), pads[2:]  # type: ignore[arg-type]


def _takes_pairs(builder: Builder, kind: Kind, channels: int) -> bool:
    """A depthwise convolution has no two channels to pair, and an image's planes would have to be copied."""
    return builder.has_pairs and kind == Kind.DIRECT and channels > _MOST_PLANES


class _Filter:
    """A product's weights as [output, channel, y, x] and its bias, with the linear nodes that follow folded in."""

    def __init__(
        self, graph: Graph, node: Node, outputs: int, arrange: Callable[[Array], Array] = np.asarray
    ) -> None:
        require(all(name in graph.constants and graph.is_floats(name) for name in node.inputs[1:] if name))
        names = [*node.inputs[1:], *(name for each in node.epilogue.linear for name in each.inputs)]
        bias: Constant | None = graph.constants.get(node.input(2))
        require(not bias or (bias.size in (1, outputs) and bias.size == prod(bias.shape[-1:])))
        self._key = (
            node.outputs[0],
            *(graph.constants[name].key for name in names if name in graph.constants),
        )

        @cache
        def factors() -> tuple[Array, Array]:
            given = np.broadcast_to(
                bias.load().ravel() * node.attributes.get("beta", 1) if bias else 0, outputs
            )
            return packing.scale_and_shift(graph, node.epilogue.linear, given)

        weights, alpha = graph.constants[node.inputs[1]], node.attributes.get("alpha", 1)
        self._weights: Callable[[], Array] = lambda: (
            arrange(weights.load()) * (factors()[0] * alpha)[:, None, None, None]
        )
        self._factors, self._outputs = factors, outputs

    def packed(
        self, builder: Builder, kind: Kind, groups: int, taps: tuple[_Bounds, _Bounds] = _ALL
    ) -> tuple[View, View]:
        """taps: the lines and columns of the window to take, as the bounds of two slices."""
        is_depthwise = kind == Kind.DEPTHWISE
        groups = 1 if is_depthwise else groups
        outputs = self._outputs // groups
        panel = (
            builder.instructions.lanes if is_depthwise else packing.panel_for(outputs, builder.instructions)
        )

        def weights() -> Array:
            values = self._weights()[:, :, slice(*taps[0]), slice(*taps[1])]
            values = packing.as_bf16(values) if builder.emulates_bf16 else values
            if kind in packing.TILES:
                return packing.in_panels(
                    packing.winograd_planes(values, packing.TILES[kind]).reshape(1, -1, outputs), panel
                )
            by_tap = values.reshape(groups, outputs, values.shape[1], -1).transpose(0, 1, 3, 2)
            by_tap = packing.as_pairs(by_tap) if _takes_pairs(builder, kind, values.shape[1]) else by_tap
            return packing.in_panels(by_tap.reshape(groups, outputs, -1).transpose(0, 2, 1), panel)

        def bias() -> Array:
            return packing.in_panels(self._factors()[1].reshape(groups, 1, outputs), panel).reshape(
                groups, -1
            )

        key = (self._key, kind, panel, taps)
        return builder.stored((key, "weights"), weights), builder.stored((key, "bias"), bias)


def _follows_relu(graph: Graph, name: str) -> bool:
    while (node := graph.writers.get(name)) and node.op in _KEEPING_ZEROS:
        name = node.inputs[0]
    return node is not None and (
        node.epilogue.bounds[0] == 0 or node.epilogue.activation[:2] == (Function.CLIP, 0)
    )


def _finish(builder: Builder, node: Node, operation: Operation) -> None:
    epilogue, follows_relu = node.epilogue, _follows_relu(builder.graph, node.inputs[0])
    if _takes_pairs(builder, operation.kind, operation.input.shape[-1]):
        operation = replace(operation, input=builder.paired(operation.input), in_pairs=True)
    builder.emit(
        replace(operation, activation=epilogue.activation, bounds=epilogue.bounds, follows_relu=follows_relu)
    )


def _residual(builder: Builder, node: Node, axis: int) -> View | None:
    name = node.epilogue.residual
    return builder.dense_along(builder.view(name), axis) if name else None


def convolution(builder: Builder, node: Node) -> View:
    graph, groups = builder.graph, node.attributes.get("group", 1)
    given, shape = builder.factor(node.inputs[0]), graph.shapes[node.outputs[0]]
    outputs, channels, *size = graph.shapes[node.inputs[1]]
    window, _ = window_of(node, size, given.shape, shape)
    require(list(node.attributes.get("kernel_shape", size)) == size and prod(size) <= _MOST_TAPS)
    require(given.shape[1] == channels * groups and outputs % groups == 0)
    weights, kind = _Filter(graph, node, outputs), Kind.DIRECT
    if groups == outputs > 1 and channels == 1:
        kind = Kind.DEPTHWISE
    elif (
        groups == 1
        and channels > _MOST_PLANES
        and window[:3] == ((3, 3), (1, 1), (1, 1))
        and not builder.emulates_bf16
    ):
        lanes = builder.instructions.lanes
        kind = packing.method_for(shape[0], shape[2], shape[3], channels, outputs, lanes, builder.has_pairs)
    if kind != Kind.DIRECT or given.shape[1] > _MOST_PLANES or given.strides[1] <= 0:
        given = builder.dense_along(given, 1)
    apart, residual = 1 if kind == Kind.DEPTHWISE else groups, _residual(builder, node, 1)
    output = builder.allocate(node.outputs[0], CHANNELS_LAST)
    packed = weights.packed(builder, kind, groups)
    views = maps(output, apart), maps(given, apart), *packed, residual and maps(residual, apart)
    _finish(builder, node, Operation(kind, *views, window))
    return output


def transposed_convolution(builder: Builder, node: Node) -> View:
    """One convolution for each place of an output pixel within a stride."""
    graph = builder.graph
    given, shape = builder.factor(node.inputs[0]), graph.shapes[node.outputs[0]]
    channels, outputs, *size = graph.shapes[node.inputs[1]]
    window, _ = window_of(node, size, given.shape, shape)
    require(node.attributes.get("group", 1) == 1 and "output_shape" not in node.attributes)
    require(list(node.attributes.get("kernel_shape", size)) == size and prod(size) <= _MOST_TAPS)
    require(given.shape[1] == channels and window.dilation == (1, 1))
    require(all(stride <= min(size[axis], shape[2 + axis]) for axis, stride in enumerate(window.stride)))
    weights = _Filter(graph, node, outputs, lambda values: values.transpose(1, 0, 2, 3))
    given, residual = builder.dense_along(given, 1), _residual(builder, node, 1)
    output = builder.allocate(node.outputs[0], CHANNELS_LAST)
    for phase in product(*map(range, window.stride)):
        views, taps, lengths, padding = [output, residual or output], [], [], []
        for axis, stride in enumerate(window.stride):
            nearest, first_tap = divmod(phase[axis] + window.padding[axis], stride)
            own = range(first_tap, size[axis], stride)
            views = [view.sliced(2 + axis, range(phase[axis], shape[2 + axis], stride)) for view in views]
            taps.append((own[-1], None, -stride))
            lengths.append(len(own))
            padding.append(len(own) - 1 - nearest)
        part = Window((lengths[0], lengths[1]), padding=(padding[0], padding[1]))
        packed = weights.packed(builder, Kind.DIRECT, 1, (taps[0], taps[1]))
        operation = Operation(
            Kind.DIRECT, maps(views[0]), maps(given), *packed, residual and maps(views[1]), part
        )
        _finish(builder, node, operation)
    return output


def order_for(graph: Graph, name: str) -> Sequence[int]:
    """Attention's heads are written side by side, where the transposition after them would put them."""
    reader, axes = graph.sole_reader(name), range(len(graph.shapes[name]))
    while reader and reader.op in RESHAPES and graph.shapes.get(reader.outputs[0]) == graph.shapes[name]:
        reader = graph.sole_reader(reader.outputs[0])
    order = reader.attributes.get("perm") if reader and reader.op == "Transpose" else None
    return order if order and order[-1] == axes[-1] else axes


def linear(builder: Builder, node: Node) -> View:
    graph, get = builder.graph, node.attributes.get
    require(graph.is_floats(node.inputs[1]) and min(len(graph.shapes[name]) for name in node.inputs[:2]) >= 2)
    if node.op == "MatMul" and not (
        node.inputs[1] in graph.constants and len(graph.shapes[node.inputs[1]]) == 2
    ):
        return _product_of_tensors(builder, node)
    given, shape = builder.factor(node.inputs[0]), graph.shapes[node.outputs[0]]
    given = given.transposed((1, 0)) if get("transA") else given
    require(given.shape[-1] * shape[-1] == prod(graph.shapes[node.inputs[1]]))
    weights = _Filter(
        graph, node, shape[-1], lambda values: (values if get("transB") else values.T)[..., None, None]
    )
    given, residual = builder.dense_along(given, -1), _residual(builder, node, -1)
    output = builder.allocate(node.outputs[0], order_for(graph, node.outputs[0]))
    views = collapsed([output, given, residual or output], range(len(shape) - 1))
    require(len(views[0].shape) <= 4)
    packed = weights.packed(builder, Kind.DIRECT, 1)
    _finish(builder, node, Operation(Kind.DIRECT, views[0], views[1], *packed, residual and views[2]))
    return output


def _product_of_tensors(builder: Builder, node: Node) -> View:
    """The second is packed as weights are, and each matrix of the batch is a group."""
    *batch, rows, outputs = builder.graph.shapes[node.outputs[0]]
    left, right = builder.dense_along(builder.factor(node.inputs[0]), -1), builder.factor(node.inputs[1])
    groups, depth, panel = prod(batch), left.shape[-1], packing.panel_for(outputs, builder.instructions)
    require(right.shape[-2] == depth)
    residual = _residual(builder, node, -1)
    if _takes_pairs(builder, Kind.DIRECT, depth):
        right = builder.paired(right.with_last(-2)).with_last(-2)
        depth = right.shape[-2]
    packed = View.dense((*batch, -(-outputs // panel), depth, panel))
    whole, axis = outputs // panel, len(batch)
    for panels, columns in ((range(whole), panel), (range(whole, whole + 1), outputs % panel)):
        if panels and columns:
            first = panels.start * panel
            part = right.broadcast((*batch, depth, outputs)).sliced(
                -1, range(first, first + len(panels) * columns)
            )
            target = packed.sliced(axis, panels).sliced(-1, range(columns))
            order = (*range(axis), axis + 1, axis, axis + 2)
            builder.copy(part.split((*batch, depth, len(panels), columns)).transposed(order), target)

    def grouped(view: View) -> View:
        return builder.reshaped(
            view.broadcast((*batch, rows, view.shape[-1])), (groups, 1, 1, rows, view.shape[-1])
        )

    output = builder.allocate(node.outputs[0], order_for(builder.graph, node.outputs[0]))
    output = output if output.reshaped((groups, rows, outputs)) else View.dense(output.shape)
    weights = packed.split((groups, *packed.shape[-3:]))
    operation = Operation(
        Kind.DIRECT, grouped(output), grouped(left), weights, None, residual and grouped(residual)
    )
    _finish(builder, node, operation)
    return output
