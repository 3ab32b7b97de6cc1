"""A torch module as a graph of operators, of which any subgraph can be run on a runner."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import fx

from samesight.base.arrays import Array
from samesight.base.quiet import quiet
from samesight.core.trail import Layer
from samesight.diagnosis.layers.networks import Match, Step, Subgraph
from samesight.diagnosis.layers.stages import stages_of
from samesight.models.types import TorchGraph
from samesight.runners.base import Target
from samesight.runners.choice import named_target, runner_class


def traced(module: Any, image: Array) -> fx.GraphModule:
    """For this size, and with nothing changed in place."""
    with quiet(), torch.no_grad():
        program = torch.export.export(module, (torch.tensor(image),), strict=False)
        graph: fx.GraphModule = program.run_decompositions({}).module(check_guards=False)
    return graph


def matches_of(module: fx.GraphModule) -> list[Match]:
    """Each tensor that depends on the image, with itself."""
    on_pixels = {node: None for node in module.graph.nodes if node.op == "placeholder"}
    for node in module.graph.nodes:
        if node.op == "call_function" and any(source in on_pixels for source in node.all_input_nodes):
            on_pixels[node] = None
    tensors = [node for node in list(on_pixels)[1:] if isinstance(node.meta.get("val"), torch.Tensor)]
    paths = [list(node.meta.get("nn_module_stack", {"": ("",)}).values())[-1][0] for node in tensors]
    # The harness has wrapped the user's module in one of its own.
    paths = [path.partition(".")[2] for path in paths]
    return [
        Match(node, node, Layer(path or node.name, _operator_of(node), stage))
        for node, path, stage in zip(tensors, paths, stages_of(paths), strict=True)
    ]


def _operator_of(node: fx.Node) -> str:
    maker = node.all_input_nodes[0] if getattr(node.target, "__name__", "") == "getitem" else node
    return str(getattr(maker.target, "__name__", maker.target)).partition(".")[0]


class TorchNetwork:
    def __init__(self, module: fx.GraphModule, target: Target) -> None:
        self._module, self._target = module, replace(target, streams=1)
        self._nodes = [node for node in module.graph.nodes if node.op in ("call_function", "get_attr")]
        self.steps = [Step(node.all_input_nodes, [node]) for node in self._nodes]

    def run(self, subgraph: Subgraph) -> list[Array]:
        return run_subgraph(self._cut_out(subgraph), _joined(subgraph), self._target)

    def save(self, subgraph: Subgraph, folder: Path) -> tuple[dict[str, str], list[Array]]:
        with quiet(), torch.no_grad():
            program = torch.export.export(self._cut_out(subgraph), (torch.tensor(_joined(subgraph)),))
            torch.export.save(program, folder / "piece.pt2")
        return {"piece": "piece.pt2", "on": str(self._target), "device": self._target.device}, [
            _joined(subgraph)
        ]

    def _cut_out(self, subgraph: Subgraph) -> fx.GraphModule:
        """A runner takes one array, so the subgraph takes its inputs joined. As constants they would be folded away."""
        graph, aten = fx.Graph(), torch.ops.aten
        joined, start = graph.placeholder("joined"), 0
        given: dict[Any, fx.Node] = {}
        for source, values in subgraph.given.items():
            part = graph.call_function(aten.slice.Tensor, (joined, 0, start, start + values.size))
            shaped = graph.call_function(aten.reshape.default, (part, list(values.shape)))
            given[source] = _laid_out_as(graph, shaped, source)
            start += values.size
        computed: dict[Any, fx.Node] = {}
        for node in (self._nodes[step] for step in subgraph.steps):
            computed[node] = graph.node_copy(node, lambda source: given.get(source) or computed[source])
        graph.output({f"layer_{index}": computed[key] for index, key in enumerate(subgraph.outputs)})
        return fx.GraphModule(self._module, graph)


def _laid_out_as(graph: fx.Graph, values: fx.Node, source: Any) -> fx.Node:
    """A later view may depend on the order of its strides."""
    like, aten = source.meta["val"], torch.ops.aten
    order = sorted(range(like.ndim), key=lambda axis: -like.stride(axis))
    typed = graph.call_function(aten.to.dtype, (values, like.dtype))
    if order == sorted(order):
        return typed
    stored = graph.call_function(
        aten.contiguous.default, (graph.call_function(aten.permute.default, (typed, order)),)
    )
    return graph.call_function(aten.permute.default, (stored, np.argsort(order).tolist()))


def _joined(subgraph: Subgraph) -> Array:
    parts: Sequence[Array] = [values.astype(np.float32).ravel() for values in subgraph.given.values()]
    return np.concatenate(parts)


def run_subgraph(module: Any, joined: Array, target: Target) -> list[Array]:
    with runner_class(target.runner)(TorchGraph(module), target, ()) as runner:
        runner.prepare([joined])
        return list(runner.run([joined]).values())


def replay(path: Path, recipe: Mapping[str, Any], inputs: list[Array]) -> list[Array]:
    target = named_target(recipe["on"], recipe["device"], None)
    return run_subgraph(torch.export.load(path).module(), inputs[0], target)
