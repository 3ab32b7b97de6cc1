"""Joins to each node the nodes after it that its kernel can do before it stores a result."""

from dataclasses import replace
from math import prod

from samesight.engine.activations import ACTIVATION
from samesight.engine.graph import Epilogue, Graph, Node
from samesight.engine.operations import Activation, Function

_CHANNEL_AXES = {"Conv": 1, "ConvTranspose": 1, "Gemm": -1, "MatMul": -1}
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")


def _is_linear(graph: Graph, node: Node, name: str, axis: int) -> bool:
    """Whether it scales or shifts each of the tensor's channels by a constant."""
    shape = graph.shapes[name]
    others = [graph.constants.get(each) for each in node.inputs if each != name]
    if not all(others) or len(others) != len(node.inputs) - 1:
        return False
    if node.op == "BatchNormalization":
        is_inference = not node.attributes.get("training_mode") and len(node.outputs) == 1
        fits = all(each and each.shape == (shape[axis],) for each in others)
        return is_inference and fits and node.inputs[0] == name and axis % len(shape) == 1
    if node.op not in _ARITHMETIC or (node.op in ("Sub", "Div") and node.inputs[0] != name) or not others[0]:
        return False
    lengths = (*[1] * (len(shape) - len(others[0].shape)), *others[0].shape)
    return prod(lengths) == lengths[axis]


def _has_weights(graph: Graph, node: Node) -> bool:
    weights = graph.constants.get(node.inputs[1])
    return weights is not None and (node.op != "MatMul" or len(weights.shape) == 2)


def _extended(graph: Graph, node: Node, after: Node) -> Epilogue | None:
    own, name = node.epilogue, node.outputs[0]
    is_plain = own == Epilogue(own.linear)
    activation = after.epilogue.activation if after.op == ACTIVATION else Activation()
    if node.op not in _CHANNEL_AXES:
        takes = node.op in _ARITHMETIC or (
            node.op == "Softmax" and activation.function == Function.ZERO_FOR_NAN
        )
        return after.epilogue if takes and is_plain and after.op == ACTIVATION else None
    if own.bounds != Epilogue().bounds:
        # A residual is added between the activation and the bounds.
        can_move = not own.residual and own.activation == Activation()
        own = replace(own, activation=Activation(Function.CLIP, *own.bounds), bounds=Epilogue().bounds)
        if not can_move:
            return None
    if is_plain and _has_weights(graph, node) and _is_linear(graph, after, name, _CHANNEL_AXES[node.op]):
        return replace(own, linear=[*own.linear, after])
    if activation.function == Function.CLIP:
        return replace(own, bounds=(activation.alpha, activation.beta))
    if after.op == ACTIVATION:
        return replace(own, activation=activation) if is_plain else None
    others = [each for each in after.inputs if each != name]
    if (
        after.op == "Add"
        and not own.residual
        and others
        and graph.shapes.get(others[0]) == graph.shapes[name]
    ):
        return replace(own, residual=others[0])
    return None


def fuse(graph: Graph) -> None:
    """A joined node takes the place of its last part, by when a residual has been computed."""
    places: dict[Node, Node | None] = {}
    # Products come first, since an addition would otherwise take the activation that follows it.
    for first in sorted(graph.nodes, key=lambda node: node.op not in _CHANNEL_AXES):
        node = end = first
        while first not in places and graph.is_floats(name := node.outputs[0]) and graph.shapes[name]:
            after = graph.sole_reader(name)
            if not after or after in places or graph.shapes.get(after.outputs[0]) != graph.shapes[name]:
                break
            if not (epilogue := _extended(graph, node, after)):
                break
            node = replace(
                node, outputs=after.outputs, origin=[*node.origin, *after.origin], epilogue=epilogue
            )
            places[after], end = None, after
        if end is not first:
            places[first], places[end] = None, node
    graph.set_nodes([place for node in graph.nodes if (place := places.get(node, node))])
