"""Attention as exporters write it out, as one operation whose scores never leave the cache."""

from dataclasses import replace

from samesight.engine.activations import Match
from samesight.engine.builder import Builder
from samesight.engine.graph import Graph, Node
from samesight.engine.operations import RANK, Kind, Operation
from samesight.engine.products import order_for
from samesight.engine.views import View

ATTENTION = "samesight.Attention"
# Each query takes a lane of a vector.
_FEWEST_QUERIES = 8
# Scales outside these could overflow when they are applied in another order.
_LEAST_SCALE, _MOST_SCALE = 1e-4, 1e4


def _unscaled(match: Match, name: str) -> tuple[str, float]:
    """The tensor that this is a multiple of, and the factor."""
    graph = match.graph
    node = graph.writers.get(name)
    scaled = match.with_scalar(node) if node and node.op in ("Mul", "Div") else None
    if not scaled or graph.shapes.get(scaled[0]) != graph.shapes.get(name):
        return name, 1
    return scaled if _LEAST_SCALE < scaled[1] < _MOST_SCALE and match.enter(name, "Mul", "Div") else (name, 1)


def _found(graph: Graph, node: Node) -> tuple[list[str], float, set[Node]] | None:
    """The queries, keys and values, the scores' factor and the nodes of an attention that ends in this product."""
    match, shape = Match(graph, node), graph.shapes[node.outputs[0]]
    softmax = match.enter(node.inputs[0], "Softmax")
    if not softmax or node.inputs[0] == node.inputs[1] or not 2 <= len(shape) <= RANK:
        return None
    scores, factor = _unscaled(match, softmax.inputs[0])
    product = match.enter(scores, "MatMul")
    if not product or graph.softmax_axis(softmax) != len(shape) - 1 or shape[-2] < _FEWEST_QUERIES:
        return None
    (queries, first), (keys, second) = (_unscaled(match, name) for name in product.inputs)
    names = [queries, keys, node.inputs[1]]
    if not all(graph.is_floats(name) and graph.shapes[name][:-2] == shape[:-2] for name in names):
        return None
    fits = all(len(graph.shapes[name]) == len(shape) for name in names)
    return (names, factor * first * second, match.nodes) if fits else None


def find_attention(graph: Graph) -> None:
    """Makes each one node. One with a mask or a bias stays as it is."""
    nodes = []
    for node in graph.nodes:
        if node.op == "MatMul" and graph.is_floats(node.outputs[0]) and (found := _found(graph, node)):
            names, factor, parts = found
            origin = [part.origin[0] for part in graph.nodes if part in parts]
            node = replace(node, op=ATTENTION, inputs=names, attributes={"factor": factor}, origin=origin)
        nodes.append(node)
    graph.set_nodes(nodes)


def attention(builder: Builder, node: Node) -> View:
    queries, keys, values = map(builder.view, node.inputs)
    if builder.has_pairs:
        keys, values = (builder.paired(each.with_last(-2)) for each in (keys, values))
    else:
        # A head's rows lie far apart in the tensor of all heads, where they would evict each other.
        keys, values = (_dense(builder, each) for each in (keys.with_last(-2), values))
    output = builder.allocate(node.outputs[0], order_for(builder.graph, node.outputs[0]))
    operation = Operation(Kind.ATTENTION, output, queries, keys, values, factor=node.attributes["factor"])
    builder.emit(replace(operation, in_pairs=builder.has_pairs))
    return output


def _dense(builder: Builder, view: View) -> View:
    dense = View.dense(view.shape)
    return view if view.strides[-2:] == dense.strides[-2:] else builder.copy(view, dense)
