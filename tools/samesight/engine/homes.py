"""Where a tensor should be written so that a concatenation has nothing to copy."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

from samesight.engine.graph import Graph, Node

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
# Of homes within homes. The builder follows them by recursion.
_MOST_NESTED = 100


@dataclass(frozen=True)
class Home:
    """A part of another tensor or, with no axis, all of it in another shape."""

    parent: str
    axis: int | None = None
    start: int = 0


def slices_of(graph: Graph, node: Node) -> dict[int, range] | None:
    """What a Slice node takes of each axis that it cuts, if that is fixed."""
    if any(name not in graph.constants for name in node.inputs[1:] if name):
        return None
    starts, ends, axes, steps = (
        graph.constants[name].load().tolist() if (name := node.input(at + 1)) else node.attributes.get(key)
        for at, key in enumerate(("starts", "ends", "axes", "steps"))
    )
    assert starts is not None and ends is not None
    shape = graph.shapes[node.inputs[0]]
    cuts = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    return {axis % len(shape): range(shape[axis])[start:end:step] for axis, start, end, step in cuts}


def _pieces(graph: Graph) -> dict[str, Home]:
    """The tensors that are cut from another along one axis, and where."""
    pieces: dict[str, Home] = {}
    for node in graph.nodes:
        if node.op not in ("Split", "Slice") or not all(
            map(graph.is_floats, (node.inputs[0], *node.outputs))
        ):
            continue
        source = node.inputs[0]
        if node.op == "Split":
            axis = node.attributes.get("axis", 0) % len(graph.shapes[source])
            starts = accumulate((graph.shapes[name][axis] for name in node.outputs), initial=0)
            pieces |= {
                name: Home(source, axis, start) for name, start in zip(node.outputs, starts, strict=False)
            }
        elif len(cuts := slices_of(graph, node) or {}) == 1:
            [(axis, indices)] = cuts.items()
            if indices.step == 1:
                pieces[node.outputs[0]] = Home(source, axis, indices.start)
    return pieces


def find_homes(graph: Graph) -> dict[str, Home]:
    homes: dict[str, Home] = {}
    pieces, depths = _pieces(graph), dict[str, int]()

    def settle(name: str, home: Home) -> None:
        if (depth := depths.get(home.parent, 0) + 1) <= _MOST_NESTED:
            homes[name], depths[name] = home, depth

    for node in reversed(graph.nodes):
        whole = node.outputs[0]
        if not graph.is_floats(whole) or not graph.is_floats(node.input(0)):
            continue
        if node.op in RESHAPES and (whole in homes or whole in graph.outputs) and node.inputs[0] not in homes:
            settle(node.inputs[0], Home(whole))
        if node.op != "Concat" or not all(map(graph.is_floats, node.inputs)):
            continue
        axis, start = node.attributes["axis"] % len(graph.shapes[whole]), 0
        covered: dict[tuple[str, Home], int] = defaultdict(int)
        for name in node.inputs:
            settle(name, Home(whole, axis, start))
            if (piece := pieces.get(name)) and piece.axis == axis:
                covered[piece.parent, Home(whole, axis, start - piece.start)] += graph.shapes[name][axis]
            start += graph.shapes[name][axis]
        # A tensor whose pieces are all put together again, as they were, can lie there from the start.
        for (source, home), length in covered.items():
            if length == graph.shapes[source][axis]:
                settle(source, home)
    return homes
