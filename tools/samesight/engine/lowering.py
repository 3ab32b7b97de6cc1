"""From a graph to stages: operations for the kernels, and then the nodes that have none."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

from samesight.engine import layers, movements, products
from samesight.engine.activations import ACTIVATION, find_activations
from samesight.engine.attention import ATTENTION, attention, find_attention
from samesight.engine.binding import Instructions
from samesight.engine.builder import Builder, Unsupported, Weights, require
from samesight.engine.fusion import fuse
from samesight.engine.graph import Graph, Node
from samesight.engine.homes import RESHAPES
from samesight.engine.operations import Operation
from samesight.engine.views import View

_LOWERINGS: dict[str, Callable[[Builder, Node], View]] = {
    "Conv": products.convolution,
    "ConvTranspose": products.transposed_convolution,
    **dict.fromkeys(("Gemm", "MatMul"), products.linear),
    ATTENTION: attention,
    ACTIVATION: layers.activation,
    **dict.fromkeys(layers.ARITHMETIC, layers.arithmetic),
    "Pow": layers.square,
    "Neg": layers.negation,
    "BatchNormalization": layers.batch_norm,
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), layers.pool),
    **dict.fromkeys(("Resize", "Upsample"), layers.resize),
    "Softmax": layers.softmax,
    "LayerNormalization": layers.layer_norm,
    **dict.fromkeys(("ReduceMean", "ReduceSum"), layers.reduction),
    **dict.fromkeys(RESHAPES, movements.reshape),
    **dict.fromkeys(("Cast", "Dropout"), movements.unchanged),
    "Transpose": movements.transpose,
    "Expand": movements.expand,
    "Slice": movements.cut,
    "Gather": movements.gather,
    "Split": movements.split,
    "Concat": movements.concatenate,
    "Pad": movements.pad,
    "DepthToSpace": movements.depth_to_space,
}
_HEAVY = ("Conv", "ConvTranspose", "Gemm", "MatMul", ATTENTION)
# On fewer values, a light node costs less than the way back to the kernels.
_WORTH_A_RETURN = 2**15


@dataclass
class Stage:
    operations: list[Operation] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    """For ONNX Runtime, after the operations."""
    lacking: set[str] = field(default_factory=set)
    """The operators among them that no kernel took."""


def _lowered(builder: Builder, node: Node) -> bool:
    before = len(builder.operations)
    try:
        require(node.op in _LOWERINGS and builder.graph.is_floats(node.outputs[0]))
        require(
            builder.graph.is_floats(node.input(0))
            and (node.op != "Conv" or node.input(1) in builder.graph.shapes)
        )
        builder.views[node.outputs[0]] = _LOWERINGS[node.op](builder, node)
    except Unsupported:
        del builder.operations[before:]
        return False
    return True


def lower(graph: Graph, instructions: Instructions, weights: Weights, in_bf16: bool) -> list[Stage]:
    find_activations(graph)
    if not in_bf16 or instructions.has_pairs:
        find_attention(graph)
    fuse(graph)
    builder, stages = Builder(graph, instructions, weights, in_bf16), [Stage()]
    waiting: set[str] = set()
    """What the last stage's nodes give, which its operations cannot have."""
    bound: set[Node] = set()
    """Later nodes that must be in the last stage too, since they read what cannot leave it."""

    def collect() -> None:
        stages[-1].operations += builder.operations
        builder.operations.clear()

    for node in graph.nodes:
        reads = [name for name in node.reads if name not in graph.constants]
        is_light = node.op not in _HEAVY and prod(graph.shapes.get(node.outputs[0], ())) < _WORTH_A_RETURN
        must_wait = bound and not waiting.isdisjoint(reads)
        stays = node.op in _LOWERINGS and (must_wait or (is_light and reads and waiting.issuperset(reads)))
        bound.discard(node)
        if not stays and _lowered(builder, node):
            if not waiting.isdisjoint(reads):
                stages.append(Stage())
                waiting.clear()
        else:
            for name in reads:
                builder.export(name)
            stages[-1].nodes.append(node)
            stages[-1].lacking.update(() if stays else (proto.op_type for proto in node.origin[:1]))
            waiting.update(node.outputs)
            for name in node.outputs:
                bound.update(() if graph.can_leave(node, name) else graph.readers[name])
        collect()
    for name in graph.outputs:
        builder.export(name)
    collect()
    return stages
