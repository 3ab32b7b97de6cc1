"""Another tool's Q/DQ file, changed only where it is at fault. Its tensors are found in the float source by name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.words import count_of
from samesight.onnx_tools.cutting import read_by
from samesight.onnx_tools.editing import constant, known, operand
from samesight.onnx_tools.files import inputs_of
from samesight.onnx_tools.int8.calibration import tensors_of
from samesight.onnx_tools.int8.network import Network
from samesight.onnx_tools.precision import normalised

# What ONNX Runtime's quantiser adds to the source's names.
_SUFFIX = re.compile(r"_(QuantizeLinear_Input|quantized)$")
_SAMPLED = 2048
# A range is wrong if its rounding error has this many times the energy of a fitting one's: it wastes two bits.
_WORSE = 16


class Mended(NamedTuple):
    change: str
    model: onnx.ModelProto


class _Range(NamedTuple):
    scale: Array
    zero: Array

    def error_on(self, values: Array) -> float:
        limits, zero = np.iinfo(self.zero.dtype), self.zero.item()
        codes = (values / self.scale).round().clip(limits.min - zero, limits.max - zero)
        return float(np.square(codes * self.scale - values, dtype=float).mean())

    def fitted_to(self, values: Array) -> "_Range":
        """A symmetric one stays so."""
        limits, low, high = np.iinfo(self.zero.dtype), values.min(initial=0), values.max(initial=0)
        if low == high:
            return self
        if limits.min < 0 == self.zero:
            return _Range(np.full_like(self.scale, max(-low, high) / limits.max), self.zero)
        scale = (high - low) / (limits.max - limits.min)
        return _Range(
            np.full_like(self.scale, scale), np.full_like(self.zero, limits.min - round(low / scale))
        )


def mends_of(
    broken: onnx.ModelProto, original: onnx.ModelProto, batches: Iterable[Mapping[str, Array]], threads: int
) -> Iterator[Mended]:
    """The file as it is, then with each change that it calls for, and then with both."""
    if [(x.name, x.type) for x in inputs_of(broken)] != [(x.name, x.type) for x in inputs_of(original)]:
        raise SamesightError(
            "its inputs are not those of the float model. Leave out --against, to start afresh."
        )
    source = Network(ir.to_proto(normalised(original, "int8")))
    names = {*source.makers, *source.constants, *(value.name for value in source.model.graph.input)}
    stored = {
        name: _range_of(node) for name, node in _pairs(normalised(broken, "int8").graph) if name in names
    }
    if not stored:
        raise SamesightError(
            "it has no Q/DQ pair on a tensor that the float model has too. Leave out --against, to start afresh."
        )
    tail = names - _up_to_the_last_layers(source)
    wrong = _wrong_ranges(
        {x: stored[x] for x in stored if x not in source.constants}, source, batches, threads
    )
    anew, in_tail = f"{count_of(len(wrong), 'range')} calibrated anew", len(tail & stored.keys())
    removed = f"{count_of(in_tail, 'Q/DQ pair')} removed after the last layers"
    yield Mended("nothing changed", broken)
    if wrong:
        yield Mended(anew, _edited(broken, source, wrong, set()))
    if in_tail:
        yield Mended(removed, _edited(broken, source, {}, tail))
    if in_tail and (before := len(wrong.keys() - tail)):
        both = f"{count_of(before, 'range')} calibrated anew, and {removed}"
        yield Mended(both, _edited(broken, source, wrong, tail))


def _pairs(graph: ir.Graph) -> Iterator[tuple[str, ir.Node]]:
    """Each QuantizeLinear of one 8-bit range that only DequantizeLinear reads, with its tensor's name in the source."""
    for node in list(graph):
        if (
            node.op_type == "QuantizeLinear"
            and len(node.inputs) == 3
            and not node.outputs[0].is_graph_output()
        ):
            scale, zero = map(known, node.inputs[1:])
            is_pair = all(reader.op_type == "DequantizeLinear" for reader in node.successors())
            if (
                is_pair
                and scale is not None
                and scale.size == 1
                and zero is not None
                and zero.dtype in ("u1", "i1")
            ):
                yield _name_in_source(node), node


def _name_in_source(node: ir.Node) -> str:
    return _SUFFIX.sub("", str(operand(node, 0).name))


def _range_of(node: ir.Node) -> _Range:
    return _Range(*(np.asarray(known(value)) for value in node.inputs[1:]))


def _up_to_the_last_layers(source: Network) -> set[str]:
    """A quantiser lets a Q/DQ pair stand for a rectifier, so those count too."""
    found, waiting = set[str](), list(source.layers)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += read_by(source.makers[name]) if name in source.makers else ()
    return found | {node.output[0] for node in source.nodes if node.op_type in ("Relu", "Clip")}


def _wrong_ranges(
    stored: Mapping[str, _Range], source: Network, batches: Iterable[Mapping[str, Array]], threads: int
) -> dict[str, _Range]:
    """With what takes their place."""
    samples: dict[str, list[Array]] = {name: [] for name in stored}
    extremes: dict[str, list[float]] = {name: [] for name in stored}
    random = np.random.default_rng(0)
    for tensors in tensors_of(source, stored, batches, threads):
        for name in stored:
            if (values := tensors[name].ravel()).size:
                samples[name].append(values[random.integers(values.size, size=_SAMPLED)])
                extremes[name] += [values.min(), values.max()]
    wrong = {}
    for name, own in stored.items():
        if extremes[name] and np.isfinite(extremes[name]).all():
            fitted, values = own.fitted_to(np.array(extremes[name])), np.concatenate(samples[name])
            # Values that happen to lie on the fitted grid, as pixels do, do not make another grid wrong.
            if own.error_on(values) > _WORSE * max(fitted.error_on(values), fitted.scale.item() ** 2 / 12):
                wrong[name] = fitted
    return wrong


def _edited(
    broken: onnx.ModelProto, source: Network, ranges: Mapping[str, _Range], exact: set[str]
) -> onnx.ModelProto:
    model = normalised(broken, "int8")
    graph = model.graph
    for name, node in _pairs(graph):
        if name in exact:
            for reader in node.successors():
                _bypass(reader, operand(node, 0))
        elif name in ranges:
            _recalibrate(graph, node, ranges[name])
    for node in list(graph):
        codes = known(node.inputs[0]) if node.op_type == "DequantizeLinear" else None
        if codes is not None and (name := _name_in_source(node)) in exact:
            values = source.constant(name)
            if values is not None and values.shape == codes.shape:
                _bypass(node, constant(graph, values, name))
    for step in (passes.RemoveUnusedNodesPass, passes.TopologicalSortPass, passes.NameFixPass):
        step()(model)
    return ir.to_proto(model)


def _bypass(node: ir.Node, value: ir.Value) -> None:
    """Its output keeps its name, which may be one of the model's."""
    node.op_type = "Identity"
    node.attributes.clear()
    node.resize_inputs(1)
    node.replace_input_with(0, value)


def _recalibrate(graph: ir.Graph, node: ir.Node, new: _Range) -> None:
    ratio = new.scale.item() / _range_of(node).scale.item()
    scale, zero = (constant(graph, np.asarray(values), "range") for values in new)
    for each in (node, *node.successors()):
        each.resize_inputs(3)
        each.replace_input_with(1, scale)
        each.replace_input_with(2, zero)
    # An int8 kernel takes its int32 bias to be in steps of the input's scale times the weights'.
    for layer in (layer for reader in node.successors() for layer in reader.successors()):
        bias = (
            layer.inputs[2]
            if layer.op_type in ("Conv", "ConvTranspose", "Gemm") and layer.inputs[2:]
            else None
        )
        maker = bias.producer() if bias else None
        if maker and maker.op_type == "DequantizeLinear":
            codes, steps = map(known, maker.inputs[:2])
            if codes is not None and steps is not None and codes.dtype == np.int32:
                limits = np.iinfo(np.int32)
                codes = (codes / ratio).round().clip(limits.min, limits.max).astype(np.int32)
                maker.replace_input_with(0, constant(graph, codes, "bias"))
                maker.replace_input_with(
                    1, constant(graph, np.asarray(steps * ratio, steps.dtype), "bias_scale")
                )
