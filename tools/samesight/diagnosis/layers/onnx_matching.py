"""Which tensors of two ONNX models stand for the same thing."""

import difflib
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from samesight.core.trail import Layer
from samesight.diagnosis.layers.networks import Match
from samesight.diagnosis.layers.onnx_network import OnnxNetwork
from samesight.diagnosis.layers.stages import stages_of

_PRODUCTS = {"Conv": "convolution", "ConvTranspose": "convolution", "Gemm": "product", "MatMul": "product"}
_CARRIERS = ("Cast", "DequantizeLinear", "QuantizeLinear", "Transpose", "Identity")
# Two exports share some made-up names by chance. A rewrite of one keeps most, with their operators.
_LEAST_SHARED, _LEAST_ALIKE = 0.5, 0.7
Staging = Callable[[Sequence[tuple[str, str]]], list[str]]
"""Each node's stage, from its operator and the name of its weights."""


class _Index:
    def __init__(self, network: OnnxNetwork) -> None:
        self.network, self.tensors = network, dict.fromkeys(network.on_pixels())
        self.places = {name: index for index, node in enumerate(network.nodes) for name in node.output}
        self.readers: dict[str, list[Any]] = {}
        for node in network.nodes:
            for name in node.input:
                self.readers.setdefault(name, []).append(node)

    def maker(self, name: str) -> Any:
        return self.network.nodes[self.places[name]]

    def source(self, name: str, through: Sequence[str]) -> str:
        while name in self.places and self.maker(name).op_type in through:
            name = self.maker(name).input[0]
        return name

    def weights_of(self, node: Any) -> Any:
        has_them = (
            node.op_type in (*_PRODUCTS, "BatchNormalization", "LayerNormalization") and len(node.input) > 1
        )
        return self.network.weights.get(self.source(node.input[1], _CARRIERS)) if has_them else None

    def weighted_inputs(self) -> list[tuple[tuple[str, int], str]]:
        """What each weighted layer reads is the same in any export, whatever was folded into its weights."""
        layers = [(node, self.weights_of(node)) for node in self.network.nodes if node.op_type in _PRODUCTS]
        return [
            ((_PRODUCTS[node.op_type], math.prod(weights.dims)), self.source(node.input[0], _CARRIERS[:3]))
            for node, weights in layers
            if weights is not None
        ]

    def rounded(self, name: str) -> tuple[str, tuple[float, float] | None]:
        """The tensor as its readers get it, and the range that it is quantised to, if it is."""
        readers = self.readers.get(name, [])
        quantisers = [node for node in readers if node.op_type == "QuantizeLinear"]
        if not quantisers or not all(each in self.network.weights for each in quantisers[0].input[1:]):
            return name, None
        scale, *zero = (
            onnx.numpy_helper.to_array(self.network.weights[each]) for each in quantisers[0].input[1:]
        )
        point = zero[0] if zero else np.uint8(0)
        if scale.size > 1 or point.dtype.kind not in "iu":
            return name, None
        low, high = (
            (code - point.item()) * scale.item()
            for code in (np.iinfo(point.dtype).min, np.iinfo(point.dtype).max)
        )
        # A quantiser may drop a ReLU, whose work the range then does.
        after = self.readers.get(quantisers[0].output[0], [])
        is_only_way = len(readers) == len(after) == 1 and after[0].op_type == "DequantizeLinear"
        return (after[0].output[0] if is_only_way else name), (low, high)


def matches_of(reference: OnnxNetwork, port: OnnxNetwork, staging: Staging | None) -> list[Match]:
    """In the reference's order."""
    first, second = _Index(reference), _Index(port)
    shared = [name for name in first.tensors if name in second.tensors]
    alike = sum(first.maker(name).op_type == second.maker(name).op_type for name in shared)
    if len(shared) >= _LEAST_SHARED * len(first.tensors) and alike >= _LEAST_ALIKE * len(shared):
        partners = {name: name for name in shared}
    else:
        partners = _by_weighted_layers(first, second)
    weights = [getattr(first.weights_of(node), "name", "") for node in reference.nodes]
    described = [(node.op_type, name) for node, name in zip(reference.nodes, weights, strict=True)]
    stages = staging(described) if staging else stages_of(list(map(_module_of, reference.nodes, weights)))
    matches, taken, before = [], set[str](), 0
    for name in (name for name in first.tensors if partners.get(name) in second.tensors):
        partner, limits = second.rounded(partners[name])
        if partner not in taken:
            taken.add(partner)
            # Of the nodes since the last shared tensor, one with weights names the layer best.
            last = first.places[name]
            place = next(
                (
                    index
                    for index in range(before, last)
                    if weights[index] and _leads(first, index, name, partners)
                ),
                last,
            )
            node = reference.nodes[place]
            title = weights[place].removesuffix(".weight") if "." in weights[place] else node.name or name
            matches.append(Match(name, partner, Layer(title, node.op_type, stages[place], limits)))
            before = last + 1
    return matches


def _leads(index: _Index, place: int, name: str, shared: dict[str, str]) -> bool:
    """Whether a node's output reaches the tensor without passing another shared one."""
    waiting, seen = list(index.network.nodes[place].output), set[str]()
    while waiting:
        if (each := waiting.pop()) == name:
            return True
        if each not in seen and each not in shared and index.places[each] < index.places[name]:
            seen.add(each)
            waiting += [output for node in index.readers.get(each, []) for output in node.output if output]
    return False


def _by_weighted_layers(first: _Index, second: _Index) -> dict[str, str]:
    mine, theirs = first.weighted_inputs(), second.weighted_inputs()
    aligned = difflib.SequenceMatcher(
        None, [kind for kind, _ in mine], [kind for kind, _ in theirs], autojunk=False
    )
    partners: dict[str, str] = {}
    for own, other, count in aligned.get_matching_blocks():
        for offset in range(count):
            partners.setdefault(mine[own + offset][1], theirs[other + offset][1])
    outputs = [[value.name for value in side.network.model.graph.output] for side in (first, second)]
    if len(outputs[0]) == len(outputs[1]):
        partners |= zip(
            outputs[0], outputs[0] if set(outputs[0]) == set(outputs[1]) else outputs[1], strict=True
        )
    return partners


def _module_of(node: Any, weights: str) -> str:
    """torch's exporter lists the modules around a node, TorchScript's puts them in its name, and others in weights'."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            # The last is the operator itself.
            return "".join(re.findall(r"'([^']*)'", entry.value)[-2:-1])
    path = node.name if node.name.startswith("/") else weights
    return str(path.replace("/", ".").rpartition(".")[0])
