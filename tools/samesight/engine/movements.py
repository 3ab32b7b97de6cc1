"""Nodes that only rearrange values. Most become views, and no operation."""

from itertools import accumulate

from samesight.engine.builder import Builder, require
from samesight.engine.graph import FLOAT, Node
from samesight.engine.homes import slices_of
from samesight.engine.views import View


def reshape(builder: Builder, node: Node) -> View:
    given, shape = builder.view(node.inputs[0]), builder.graph.shapes[node.outputs[0]]
    require(View.dense(given.shape).buffer.size == View.dense(shape).buffer.size)
    return given.reshaped(shape) or builder.merged(given, node.outputs[0])


def unchanged(builder: Builder, node: Node) -> View:
    """A cast to float, or a dropout that is not training."""
    graph = builder.graph
    require(
        node.attributes.get("to", FLOAT) == FLOAT and (not node.input(2) or graph.scalar(node.input(2)) == 0)
    )
    require(not any(graph.readers[name] or name in graph.outputs for name in node.outputs[1:]))
    return builder.view(node.inputs[0])


def transpose(builder: Builder, node: Node) -> View:
    given = builder.view(node.inputs[0])
    axes = range(len(given.shape))
    order = node.attributes.get("perm") or axes[::-1]
    require(sorted(order) == list(axes))
    return given.transposed(order)


def expand(builder: Builder, node: Node) -> View:
    return builder.view(node.inputs[0]).broadcast(builder.graph.shapes[node.outputs[0]])


def cut(builder: Builder, node: Node) -> View:
    view = builder.view(node.inputs[0])
    cuts = slices_of(builder.graph, node)
    require(cuts)
    for axis, indices in (cuts or {}).items():
        view = view.sliced(axis, indices)
    require(view.shape == builder.graph.shapes[node.outputs[0]])
    return view


def gather(builder: Builder, node: Node) -> View:
    given, index = builder.view(node.inputs[0]), builder.graph.scalar(node.inputs[1])
    axis = node.attributes.get("axis", 0)
    require(index is not None and -given.shape[axis] <= index < given.shape[axis])
    at = int(index or 0) % given.shape[axis]
    return given.sliced(axis, range(at, at + 1)).split(builder.graph.shapes[node.outputs[0]])


def _parts(builder: Builder, node: Node, whole: View, names: list[str]) -> list[View]:
    axis = node.attributes.get("axis", 0)
    require(all(map(builder.graph.is_floats, names)))
    ends = list(accumulate(builder.graph.shapes[name][axis] for name in names))
    require(ends[-1] == whole.shape[axis])
    return [whole.sliced(axis, range(start, end)) for start, end in zip([0, *ends], ends, strict=False)]


def split(builder: Builder, node: Node) -> View:
    parts = _parts(builder, node, builder.view(node.inputs[0]), node.outputs)
    builder.views.update(zip(node.outputs, parts, strict=True))
    return parts[0]


def concatenate(builder: Builder, node: Node) -> View:
    inputs = list(map(builder.view, node.inputs))
    leader = max(inputs, key=lambda view: View.dense(view.shape).buffer.size)
    output = builder.room(node.outputs[0], leader.order)
    for given, part in zip(inputs, _parts(builder, node, output, node.inputs), strict=True):
        require(given.shape == part.shape)
        builder.copy(given, part)
    return output


def pad(builder: Builder, node: Node) -> View:
    graph, given = builder.graph, builder.view(node.inputs[0])
    require(node.attributes.get("mode", b"constant") == b"constant" and not node.input(3))
    require(all(name in graph.constants for name in node.inputs[1:] if name))
    pads = graph.constants[node.inputs[1]].load().tolist() if node.input(1) else node.attributes["pads"]
    value = graph.scalar(node.input(2)) if node.input(2) else node.attributes.get("value", 0)
    require(min(pads) >= 0 and value is not None)
    output = inside = builder.room(node.outputs[0], given.order)
    for axis, (before, length) in enumerate(zip(pads, given.shape, strict=False)):
        for border in filter(None, (range(before), range(before + length, output.shape[axis]))):
            builder.copy(builder.fixed(value), inside.sliced(axis, border))
        inside = inside.sliced(axis, range(before, before + length))
    builder.copy(given, inside)
    return output


def depth_to_space(builder: Builder, node: Node) -> View:
    given, side = builder.view(node.inputs[0]), node.attributes["blocksize"]
    images, channels, height, width = given.shape
    require(channels % side**2 == 0)
    if node.attributes.get("mode", b"DCR") == b"CRD":
        blocks = given.split((images, channels // side**2, side, side, height, width)).transposed(
            (0, 1, 4, 2, 5, 3)
        )
    else:
        blocks = given.split((images, side, side, channels // side**2, height, width)).transposed(
            (0, 3, 4, 1, 5, 2)
        )
    output = builder.room(node.outputs[0], given.order)
    builder.copy(blocks, output.split(blocks.shape))
    return output
