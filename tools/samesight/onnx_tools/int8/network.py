"""A float graph as a quantiser sees it: layers with weights, and the nodes between them that only move values."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from samesight.base.arrays import Array
from samesight.base.errors import explained, require
from samesight.onnx_tools.cutting import read_by
from samesight.onnx_tools.precision import normalised

Run = Callable[[Sequence[str], Iterable[Mapping[str, Array]], int], Iterator[dict[str, Array]]]
"""From names, batches and a number of threads to those tensors for each batch."""
_FATAL_ONLY, _OF_HARD_SWISH = 4, 14
# These would turn a MatMul into a Gemm between reshapes, or write operators that only ONNX Runtime has.
_UNWANTED_FUSIONS = ["MatMulAddFusion", "GeluFusionL1", "LayerNormFusionL1"]


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution or matrix product that has int8 kernels. It is named after its output."""

    node: onnx.NodeProto
    weights: Array
    """(outputs, inputs of a group, *kernel), whichever way the file has them."""
    bias: Array | None
    """(outputs,). None for a MatMul, which cannot take one."""
    attributes: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(self.node.output[0])

    @property
    def input(self) -> str:
        return str(self.node.input[0])

    @property
    def is_convolution(self) -> bool:
        return bool(self.node.op_type == "Conv")

    @property
    def channel_axis(self) -> int:
        return 1 if self.is_convolution else -1

    @property
    def is_transposed(self) -> bool:
        """Whether the file has its weights as (inputs, outputs)."""
        return not (self.is_convolution or self.attributes.get("transB"))

    @property
    def groups(self) -> int:
        return int(self.attributes.get("group", 1))


class Network:
    def __init__(self, model: onnx.ModelProto, run: Run | None = None) -> None:
        """run: for the outline of a model in another format, what gives its tensors."""
        self.model, self.run, graph = model, run, model.graph
        self.nodes = list(graph.node)
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.outputs = {value.name for value in graph.output}
        self.makers = {name: node for node in self.nodes for name in node.output if name}
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(read_by(node)):
                self.readers[name].append(node)
        self.layers = {layer.name: layer for layer in map(self._layer, self.nodes) if layer}
        uses = Counter(layer.node.input[1] for layer in self.layers.values())
        self.sharing = [layer for layer in self.layers.values() if uses[layer.node.input[1]] > 1]
        """The layers whose weights another has too, as a detector's head has on each level."""

    def constant(self, name: str) -> Array | None:
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def moved_from(self, name: str) -> list[str]:
        """The feature maps whose values this one only repeats, in whole channels. Empty if it is computed."""
        node = self.makers.get(name)
        if node is None or node.domain:
            return []
        own = attributes_of(node)
        moves = {
            "Concat": own.get("axis") == 1,
            "Split": own.get("axis") == 1,
            "Slice": len(node.input) > 3 and all(x in self.constants for x in node.input[1:]),
            "Identity": True,
            "MaxPool": len(node.output) == 1,
            "Resize": own.get("mode", b"nearest") == b"nearest",
        }.get(node.op_type)
        sources = list(node.input if node.op_type == "Concat" else node.input[:1])
        return sources if moves and self.constants.keys().isdisjoint(sources) else []

    def with_origins(self, names: Iterable[str]) -> set[str]:
        """These feature maps, and all that their values were moved from."""
        found, waiting = set[str](), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.moved_from(name)
        return found

    def last_layers(self) -> list[Layer]:
        """Those that no other layer comes after."""
        before = {layer.input for layer in self.layers.values()}
        for node in reversed(self.nodes):
            if not before.isdisjoint(node.output):
                before.update(read_by(node))
        return [layer for name, layer in self.layers.items() if name not in before]

    def rectifier(self, layer: Layer) -> tuple[str, float] | None:
        """The output and the ceiling of a ReLU or ReLU6 that alone reads the layer."""
        if layer.name in self.outputs or len(self.readers[layer.name]) != 1:
            return None
        [node] = self.readers[layer.name]
        if node.op_type == "Relu":
            return node.output[0], np.inf
        if node.op_type == "Clip" and len(node.input) == 3:
            low, high = map(self.constant, node.input[1:])
            if low is not None and high is not None and low == 0 < high:
                return node.output[0], high.item()
        return None

    def _layer(self, node: onnx.NodeProto) -> Layer | None:
        if node.domain or node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[0] in self.constants:
            return None
        weights, own = self.constant(node.input[1]), attributes_of(node)
        if weights is None or weights.dtype != np.float32 or not weights.size:
            return None
        if node.op_type != "Conv":
            if weights.ndim != 2 or own.get("transA") or (own.get("alpha", 1), own.get("beta", 1)) != (1, 1):
                return None
            weights = weights if own.get("transB") else weights.T
        # With one product for each input, rounding the input costs as much as int8 saves.
        if len(weights) * weights[0, 0].size == own.get("group", 1):
            return None
        if node.op_type == "MatMul":
            return Layer(node, weights, None, own)
        bias = self.constant(node.input[2]) if any(node.input[2:]) else np.zeros(len(weights), np.float32)
        fits = bias is not None and bias.shape in ((len(weights),), (1, len(weights)))
        return Layer(node, weights, np.ravel(bias), own) if bias is not None and fits else None


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """With constants computed and batch norms folded, by ONNX Runtime's rewrites that keep to standard ONNX."""
    onnxruntime = require("onnxruntime", "onnxruntime")
    with (
        explained("cannot prepare the model for int8", "Check it with onnx.checker."),
        tempfile.TemporaryDirectory() as folder,
    ):
        source = ir.to_proto(normalised(model, "int8"))
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "simplified.onnx"))
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        onnxruntime.InferenceSession(
            source.SerializeToString(),
            options,
            ["CPUExecutionProvider"],
            disabled_optimizers=_UNWANTED_FUSIONS,
        )
        folded = onnx.load(options.optimized_model_filepath)
    folded.ir_version = source.ir_version
    # The ends stay as the source declares them.
    ends = {value.name: value for value in (*model.graph.input, *model.graph.output)}
    for value in (*folded.graph.input, *folded.graph.output):
        value.CopyFrom(ends[value.name])
    del folded.opset_import[:], folded.graph.value_info[:], folded.metadata_props[:]
    folded.opset_import.extend(source.opset_import)
    folded.metadata_props.extend(model.metadata_props)
    if any(not each.domain and each.version >= _OF_HARD_SWISH for each in source.opset_import):
        _join_hard_swish(folded)
    return folded


def _join_hard_swish(model: onnx.ModelProto) -> None:
    """ONNX Runtime has split it in two, which OpenVINO cannot fuse with the convolution before it."""
    network = Network(model)
    for gate in (node for node in network.nodes if node.op_type == "HardSigmoid"):
        own, [gated] = attributes_of(gate), gate.output
        readers, line = network.readers[gated], [own.get("alpha", 0), own.get("beta", 0.5)]
        is_product = [(x.op_type, set(x.input)) for x in readers] == [("Mul", {gate.input[0], gated})]
        if is_product and gated not in network.outputs and np.allclose(line, [1 / 6, 0.5]):
            readers[0].op_type, readers[0].input[:] = "HardSwish", gate.input
            model.graph.node.remove(gate)
