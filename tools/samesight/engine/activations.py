"""Finds activations, whether they are one node or written out as exporters do."""

from dataclasses import replace
from math import inf, isclose, sqrt

from samesight.engine.graph import Epilogue, Graph, Node
from samesight.engine.operations import Activation, Function

ACTIVATION = "samesight.Activation"
_PLAIN = {
    "Relu": Activation(Function.CLIP, 0, inf),
    "Sigmoid": Activation(Function.SIGMOID),
    "HardSwish": Activation(Function.HARD_SWISH, 1 / 6, 0.5),
    "Tanh": Activation(Function.TANH),
    "Mish": Activation(Function.MISH),
    "Exp": Activation(Function.EXP),
    "Sqrt": Activation(Function.SQRT),
}


def _near(value: float | None, wanted: float) -> bool:
    """As two floats that were rounded from one number."""
    return value is not None and isclose(value, wanted, rel_tol=2e-7)


def _single(graph: Graph, node: Node) -> Activation | None:
    get = node.attributes.get
    if node.op == "Clip":
        low = graph.scalar(node.input(1)) if node.input(1) else get("min", -inf)
        high = graph.scalar(node.input(2)) if node.input(2) else get("max", inf)
        return None if low is None or high is None else Activation(Function.CLIP, low, high)
    if node.op == "LeakyRelu":
        return Activation(Function.LEAKY_RELU, get("alpha", 0.01))
    if node.op == "HardSigmoid":
        return Activation(Function.HARD_SIGMOID, get("alpha", 0.2), get("beta", 0.5))
    if node.op == "Swish":
        return Activation(Function.SWISH, get("alpha", 1))
    if node.op == "Gelu":
        return Activation(Function.GELU_BY_TANH if get("approximate") == b"tanh" else Function.GELU)
    return _PLAIN.get(node.op)


class Match:
    """Reads backwards from one node, and notes the nodes that it has passed."""

    def __init__(self, graph: Graph, end: Node) -> None:
        self.graph, self.nodes = graph, {end}

    def enter(self, name: str, *ops: str) -> Node | None:
        node = self.graph.writers.get(name)
        if node is None or node.op not in ops or not self.graph.sole_reader(name):
            return None
        self.nodes.add(node)
        return node

    def with_scalar(self, node: Node | None) -> tuple[str, float] | None:
        """The operand that varies, and the number that it is multiplied by or that is added."""
        if node is None:
            return None
        for tensor, other in [node.inputs] if node.op == "Div" else [node.inputs, node.inputs[::-1]]:
            if number := self.graph.scalar(other):
                return tensor, 1 / number if node.op == "Div" else number
        return None

    def slope(self, name: str, x: str) -> float | None:
        """What `x` is multiplied by to give this."""
        scaled = (x, 1.0) if name == x else self.with_scalar(self.enter(name, "Mul", "Div"))
        return scaled[1] if scaled and scaled[0] == x else None

    def factors(self, node: Node, depth: int) -> tuple[float, list[str]]:
        """The product that a node computes, through at most `depth` more nodes."""
        scaled = self.with_scalar(node)
        if not scaled and node.op == "Div":
            return 1, []
        number, names = (scaled[1], [scaled[0]]) if scaled else (1.0, node.inputs)
        for at, name in enumerate(names):
            if depth and (inner := self.enter(name, "Mul", "Div")):
                more, found = self.factors(inner, depth - 1)
                return number * more, [*names[:at], *found, *names[at + 1 :]] if found else []
        return number, names

    def gated(self, number: float, x: str, gate: str) -> Activation | None:
        """The activation that is `number` times `x` times the gate."""
        node = self.enter(gate, "Sigmoid", "HardSigmoid", "Clip", "Tanh", "Add")
        if node is None:
            return None
        own, inner = _single(self.graph, node), node.inputs[0]
        if node.op == "Sigmoid" and number == 1 and (slope := self.slope(inner, x)):
            return Activation(Function.SWISH, slope)
        if node.op == "HardSigmoid" and number == 1 and own and inner == x:
            return own._replace(function=Function.HARD_SWISH)
        if own == Activation(Function.CLIP, 0, 6) and _near(number, 1 / 6):
            return _PLAIN["HardSwish"] if self.with_scalar(self.enter(inner, "Add")) == (x, 3) else None
        if node.op == "Tanh" and number == 1 and (softplus := self.enter(inner, "Softplus")):
            return _PLAIN["Mish"] if softplus.inputs == [x] else None
        if node.op == "Add" and number == 0.5 and (shifted := self.with_scalar(node)) and shifted[1] == 1:
            erf = self.enter(shifted[0], "Erf")
            return (
                Activation(Function.GELU) if erf and _near(self.slope(erf.inputs[0], x), sqrt(0.5)) else None
            )
        return None


def _found(graph: Graph, node: Node) -> tuple[str, Activation, set[Node]] | None:
    """The input, the function and the nodes of an activation that ends here."""
    if own := _single(graph, node):
        return node.inputs[0], own, {node}
    if node.op == "Where" and graph.scalar(node.inputs[1]) == 0:
        match = Match(graph, node)
        if (test := match.enter(node.inputs[0], "IsNaN")) and test.inputs[0] == node.inputs[2]:
            return node.inputs[2], Activation(Function.ZERO_FOR_NAN), match.nodes
    for depth, step in ((0, 1), (0, -1), (1, 1), (1, -1)) if node.op in ("Mul", "Div") else ():
        match = Match(graph, node)
        number, names = match.factors(node, depth)
        if len(names) == 2 and (activation := match.gated(number, *names[::step])):
            return names[::step][0], activation, match.nodes
    return None


def find_activations(graph: Graph) -> None:
    """Makes each one node. From the end, so that a gate is seen as a part before it is seen by itself."""
    positions = {node: at for at, node in enumerate(graph.nodes)}
    nodes: list[Node] = []
    taken: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in taken:
            continue
        found = _found(graph, node) if graph.is_floats(node.outputs[0]) else None
        if found and graph.shapes.get(found[0]) == graph.shapes[node.outputs[0]]:
            x, activation, parts = found
            taken |= parts
            origin = [part.origin[0] for part in sorted(parts, key=positions.__getitem__)]
            node = replace(
                node, op=ACTIVATION, inputs=[x], origin=origin, epilogue=Epilogue(activation=activation)
            )
        nodes.append(node)
    graph.set_nodes(nodes[::-1])
