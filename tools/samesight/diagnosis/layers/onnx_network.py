"""An ONNX model, of which any subgraph can be run on a runner."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from samesight.base.arrays import Array
from samesight.base.child import Child
from samesight.diagnosis.layers.networks import Step, Subgraph
from samesight.models.graph_inputs import Input
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.cutting import COMPUTED, Cutter, read_by
from samesight.onnx_tools.editing import layer_name
from samesight.onnx_tools.files import inputs_of, read_onnx, stored_precision, strip_traces
from samesight.onnx_tools.half_precision import half_precision_nodes
from samesight.onnx_tools.precision import HALVES, Recipe, in_precision, normalised
from samesight.runners.base import Target
from samesight.runners.choice import named_target, runner_class
from samesight.runners.onnx_based import OnnxBased


class OnnxNetwork(Cutter):
    def __init__(self, path: Path, target: Target, scratch: Path, kept: Collection[str] = ()) -> None:
        """kept: the layers that a plan keeps in fp32."""
        super().__init__(read_onnx(path))
        self._target, self._scratch = replace(target, streams=1), scratch
        self._in_fp32: set[str] = set()
        if _is_rewritten(self.model, target):
            whole = normalised(self.model, target.precision).graph
            halved = half_precision_nodes(whole, HALVES[target.precision], kept)
            self._in_fp32 = self.makers.keys() - set(map(layer_name, halved))
        self.inputs = [value.name for value in inputs_of(self.model)]
        self.steps = [
            Step(list(read_by(node)), [name for name in node.output if name]) for node in self.nodes
        ]

    def on_pixels(self) -> list[str]:
        """The tensors whose values depend on the image, and not just on its size."""
        found = dict.fromkeys(self.inputs)
        for node, step in zip(self.nodes, self.steps, strict=True):
            if node.op_type not in ("Shape", "Size") and any(name in found for name in step.inputs):
                found |= dict.fromkeys(map(str, step.outputs))
        inner = list(found)[len(self.inputs) :]
        return [name for name in inner if not isinstance(self.values[name].type, ir.SequenceType)]

    def run(self, subgraph: Subgraph) -> list[Array]:
        recipe, inputs = self.save(subgraph, self._scratch)
        return run_subgraph(self._scratch / "piece.onnx", inputs, self._target, recipe["in_fp32"])

    def save(self, subgraph: Subgraph, folder: Path) -> tuple[dict[str, Any], list[Array]]:
        given = {}
        for key, values in subgraph.given.items():
            dtype = self.values[str(key)].dtype
            # The layer that makes such a tensor is named for the overflow.
            with np.errstate(over="ignore"):
                given[str(key)] = values.astype(dtype.numpy()) if dtype else values
        model = self.subgraph(list(map(str, subgraph.outputs)), given)
        strip_traces(model)
        (folder / "piece.onnx").write_bytes(model.SerializeToString())
        recipe = {"piece": "piece.onnx", "on": str(self._target), "device": self._target.device}
        names = (node.output[0] for node in model.graph.node)
        in_fp32 = [name for name in names if name.removesuffix(COMPUTED) in self._in_fp32]
        return recipe | {"in_fp32": in_fp32}, list(given.values())


def _is_rewritten(model: onnx.ModelProto, target: Target) -> bool:
    is_half = target.precision in HALVES and target.precision in runner_class(target.runner).mixes
    return is_half and stored_precision(model) == "fp32"


def run_subgraph(path: Path, inputs: list[Array], target: Target, in_fp32: Collection[str]) -> list[Array]:
    kind = runner_class(target.runner)
    if not (issubclass(kind, OnnxBased) and kind.aborts_on_subgraphs):
        return _run_here(path, inputs, target, in_fp32)
    with Child(target.runner) as child:
        return child.call(_run_here, path, inputs, target, in_fp32)


def _run_here(path: Path, inputs: list[Array], target: Target, in_fp32: Collection[str]) -> list[Array]:
    model = read_onnx(path)
    described = [
        Input(value.name, x.dtype, x.shape) for value, x in zip(model.graph.input, inputs, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        graph = OnnxGraph(path, tuple(described), stored_precision(model))
        if _is_rewritten(model, target):
            graph = OnnxGraph(Path(folder, path.name), graph.inputs, target.precision)
            graph.path.write_bytes(
                in_precision(model, Recipe(target.precision, all_but=in_fp32)).SerializeToString()
            )
        with runner_class(target.runner, graph)(graph, target, ()) as runner:
            runner.prepare(inputs)
            return list(runner.run(inputs).values())


def replay(path: Path, recipe: Mapping[str, Any], inputs: list[Array]) -> list[Array]:
    target = named_target(recipe["on"], recipe["device"], None)
    return run_subgraph(path, inputs, target, recipe.get("in_fp32", ()))
