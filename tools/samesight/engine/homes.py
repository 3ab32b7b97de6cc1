"""Where a tensor should be written so that a concatenation has nothing to copy."""

from dataclasses import dataclass

from samesight.engine.graph import Graph, Node

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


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


def _piece(graph: Graph, name: str, axis: int) -> tuple[str, int] | None:
    """The tensor that this was cut from along the axis, and where."""
    node = graph.writers.get(name)
    if node is None or node.op not in ("Split", "Slice") or not graph.is_floats(node.inputs[0]):
        return None
    if node.op == "Split":
        start = sum(graph.shapes[other][axis] for other in node.outputs[: node.outputs.index(name)])
        return (
            (node.inputs[0], start)
            if node.attributes.get("axis", 0) % len(graph.shapes[name]) == axis
            else None
        )
    cuts = slices_of(graph, node) or {}
    return (node.inputs[0], cuts[axis].start) if list(cuts) == [axis] and cuts[axis].step == 1 else None


def find_homes(graph: Graph) -> dict[str, Home]:
    homes: dict[str, Home] = {}
    for node in reversed(graph.nodes):
        whole = node.outputs[0]
        if not graph.is_floats(whole) or not graph.is_floats(node.input(0)):
            continue
        if node.op in RESHAPES and (whole in homes or whole in graph.outputs):
            homes.setdefault(node.inputs[0], Home(whole))
        if node.op != "Concat" or not all(map(graph.is_floats, node.inputs)):
            continue
        axis, start = node.attributes["axis"] % len(graph.shapes[whole]), 0
        pieces = []
        for name in node.inputs:
            homes[name] = Home(whole, axis, start)
            if piece := _piece(graph, name, axis):
                pieces.append(
                    (
                        Home(whole, axis, start - piece[1]),
                        piece[0],
                        range(piece[1], piece[1] + graph.shapes[name][axis]),
                    )
                )
            start += graph.shapes[name][axis]
        # A tensor whose pieces are all put together again, as they were, can lie there from the start.
        for home, source, _ in pieces:
            covered = [at for *own, indices in pieces if own == [home, source] for at in indices]
            if covered == list(range(graph.shapes[source][axis])):
                homes[source] = home
    return homes
