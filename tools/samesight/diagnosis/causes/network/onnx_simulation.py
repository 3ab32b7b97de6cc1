"""A quantised ONNX model, in either of its two forms, as float arithmetic that rounds.

A runtime fuses Q and DQ nodes into integer kernels, which assume scales that a change would break. So none is left.
"""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node

from samesight.base.arrays import Array
from samesight.diagnosis.causes.network.editors import Extremes, Operator, Quantiser, Unround
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.cutting import read_by
from samesight.onnx_tools.editing import PRODUCTS
from samesight.onnx_tools.files import constants_of, inputs_of
from samesight.onnx_tools.glimpses import glimpses

# The places of each operand, which its scale and zero point follow; and of the output's scale.
_UNARY, _BINARY = ((0,), 3), ((0, 3), 6)
_FUSED = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), _BINARY),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), _UNARY),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), _UNARY),
    "QGemm": ((0, 3), 7),
}
_BIASES = {"QLinearConv": 8, "QGemm": 6}
_ON_SIZES = ("Shape", "Size")
_ADDED_SUFFIXES = ("_QuantizeLinear_Input", "_quantized")


class _Rounded(NamedTuple):
    values: Array
    steps: Array
    is_bias: bool


class _Rounds(NamedTuple):
    quantiser: int
    source: str
    output: str


class OnnxSimulation:
    def __init__(
        self, model: onnx.ModelProto, graph: OnnxGraph, reference: onnx.ModelProto | None, is_made: bool
    ) -> None:
        """is_made: whether one of our runners has quantised it."""
        self._model, self._graph, self._is_made = model, graph, is_made
        self.operators: list[Operator] = []
        self.quantisers: list[Quantiser] = []
        self._constants, self._rounded = constants_of(model), dict[str, _Rounded]()
        self._steps: list[onnx.NodeProto | _Rounds] = []
        self._weights: list[list[str]] = []
        self._ceilings = _ceilings(reference) if reference else {}
        # The tensors that hold codes in the file and real values here; and where each one on the image comes from.
        self._coded: set[str] = set()
        self._sources = {value.name: value.name for value in inputs_of(model)}
        self._outputs = {value.name for value in model.graph.output}
        self._unrounded: dict[str, Array] = {}
        for node in model.graph.node:
            self._lower(node)
        self._made = {name for operator in self.operators for name in operator.outputs}

    def _lower(self, node: onnx.NodeProto) -> None:
        kind, names = node.op_type, list(node.input)
        is_plain = all(name in self._constants for name in names[1:] if name) and not _attribute(
            node, "block_size", 0
        )
        if kind == "QuantizeLinear" and is_plain and names[0] in self._constants:
            scale, zero = self._parameters(
                names[1:], self._constants[names[0]].ndim, _attribute(node, "axis", 1)
            )
            codes = np.round(self._constants[names[0]] / scale) + zero
            self._constants[node.output[0]] = codes.clip(np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max)
        elif kind == "QuantizeLinear" and is_plain and self._is_simple(names[1:], node.output[0]):
            self._round(names[0], names[1:], node.output[0])
        elif kind == "DequantizeLinear" and is_plain and names[0] in self._constants:
            self._fold(names, _attribute(node, "axis", 1), node.output[0])
        elif kind == "DequantizeLinear" and names[0] in self._coded:
            self._steps.append(make_node("Identity", names[:1], node.output))
            self._sources[node.output[0]] = self._sources.get(names[0], names[0])
        elif kind in _FUSED or kind == "QLinearConcat":
            self._unfuse(node)
        else:
            if self._coded.intersection(names) and kind not in (*_ON_SIZES, "ArgMax"):
                self._coded.update(node.output)
                # It pads with the zero point.
                if kind == "Pad" and names[2:]:
                    node = copy.deepcopy(node)
                    node.input[2] = ""
            self._compute(node)

    def _is_simple(self, parameters: Sequence[str], output: str) -> bool:
        scale, zero = self._parameters(parameters, 1, 0)
        is_whole = zero.dtype.kind in "iu" and scale.dtype == np.float32
        return is_whole and scale.size == 1 and output not in self._outputs

    def _parameters(self, names: Sequence[str], rank: int, axis: int) -> tuple[Array, Array]:
        """The scale and the zero point, to broadcast."""
        scale = self._constants[names[0]]
        zero = self._constants[names[1]] if any(names[1:]) else np.zeros(scale.shape, np.uint8)
        shape = [-1 if scale.size > 1 and each == axis % rank else 1 for each in range(rank)]
        return scale.reshape(shape), zero.reshape(shape)

    def _round(self, source: str, parameters: Sequence[str], output: str) -> None:
        scale, zero = self._parameters(parameters, 1, 0)
        codes = np.iinfo(zero.dtype)
        low, high = ((code - zero.item()) * scale.item() for code in (codes.min, codes.max))
        self._steps.append(_Rounds(len(self.quantisers), source, output))
        self._sources[output] = self._sources.get(source, source)
        self.quantisers.append(Quantiser(_plain(self._sources[output]), low, high, codes.max - codes.min))
        self._coded.add(output)

    def _fold(self, names: Sequence[str], axis: int, output: str) -> str:
        codes = self._constants[names[0]]
        scale, zero = self._parameters(names[1:], codes.ndim, axis)
        values = np.asarray((codes.astype(np.float64) - zero.astype(np.float64)) * scale, scale.dtype)
        self._rounded[output] = _Rounded(values, scale, codes.dtype == np.int32)
        return output

    def _unfuse(self, node: onnx.NodeProto) -> None:
        names, kind, output = list(node.input), node.op_type, node.output[0]
        places, result = _FUSED.get(kind) or (range(2, len(names), 3), 0)
        axis = 0 if kind == "QLinearConv" or _attribute(node, "transB", 0) else -1
        operands = []
        for place in places:
            own, real = names[place : place + 3], f"{output}/{place}"
            if own[0] in self._constants:
                self._fold(own, axis, real)
            elif own[0] not in self._coded:
                self._compute(make_node("DequantizeLinear", own, [real]))
            operands.append(own[0] if own[0] in self._coded else real)
        if bias := "".join(names[_BIASES.get(kind, len(names)) :][:1]):
            steps = self._constants[names[1]] * self._constants[names[4]]
            operands.append(f"{output}/bias")
            self._rounded[operands[-1]] = _Rounded((self._constants[bias] * steps).astype("f"), steps, True)
        is_rounded = any(names[result : result + 1])
        plain = make_node(
            kind.removeprefix("QLinear").removeprefix("Q"),
            operands,
            [f"{_plain(output)}{_ADDED_SUFFIXES[0]}" if is_rounded else output],
            node.name.removesuffix("_quant"),
        )
        plain.attribute.extend(each for each in node.attribute if each.name not in ("channels_last", "opset"))
        self._compute(plain)
        if is_rounded:
            self._round(plain.output[0], names[result : result + 2], output)

    def _compute(self, node: onnx.NodeProto) -> None:
        self._steps.append(node)
        read = [self._sources[name] for name in read_by(node) if name in self._sources]
        if not read or node.op_type in _ON_SIZES:
            return
        self._sources |= {name: name for name in node.output}
        has_weights = node.op_type in PRODUCTS and node.input[1] not in self._sources
        self._weights.append([name for name in node.input if name in self._rounded])
        self.operators.append(
            Operator(
                node.name or node.output[0],
                node.op_type,
                list(map(_plain, read)),
                list(map(_plain, node.output)),
                has_weights,
                node.op_type in ("Concat", "ScatterND"),
            )
        )

    def write(
        self, quantisers: Sequence[Quantiser | None], exact: Collection[int], unround: Unround, folder: Path
    ) -> OnnxGraph:
        changed = {own.tensor for own, new in zip(self.quantisers, quantisers, strict=True) if own != new}
        constants = {}
        for place, (operator, names) in enumerate(zip(self.operators, self._weights, strict=True)):
            for name in names:
                if place in exact or (self._rounded[name].is_bias and operator.inputs[0] in changed):
                    if name not in self._unrounded:
                        self._unrounded[name] = unround(*self._rounded[name][:2])
                    constants[name] = self._unrounded[name]
        (folder / "port.onnx").write_bytes(self._built(quantisers, constants).SerializeToString())
        return replace(self._graph, path=folder / "port.onnx", precision="fp32")

    def _built(self, quantisers: Sequence[Quantiser | None], exact: dict[str, Array]) -> onnx.ModelProto:
        own = self._model
        model = onnx.ModelProto(
            ir_version=max(own.ir_version, 4), opset_import=own.opset_import, functions=own.functions
        )
        graph, constants = model.graph, {name: each.values for name, each in self._rounded.items()} | exact
        graph.name = "simulation"
        graph.input.extend(inputs_of(own))
        graph.output.extend(own.graph.output)
        for step in self._steps:
            if isinstance(step, _Rounds):
                graph.node.extend(self._rounding(step, quantisers[step.quantiser], constants))
            else:
                graph.node.append(step)
        for node in graph.node:
            node.name = ""
        read = {name for node in graph.node for name in read_by(node)} | self._outputs
        graph.initializer.extend(each for each in own.graph.initializer if each.name in read)
        graph.initializer.extend(
            onnx.numpy_helper.from_array(x, name) for name, x in constants.items() if name in read
        )
        return model

    def _rounding(
        self, step: _Rounds, wanted: Quantiser | None, constants: dict[str, Array]
    ) -> Iterator[onnx.NodeProto]:
        def constant(role: str, value: float) -> str:
            constants[f"{step.output}/{role}"] = np.array(value, np.float32)
            return f"{step.output}/{role}"

        own = self.quantisers[step.quantiser]
        low, high = (wanted.low, wanted.high) if wanted else (-np.inf, np.inf)
        # A quantiser drops a ReLU or a ReLU6, whose work its range then does.
        if own.low == 0 and own.tensor in self._made:
            ceiling = 6 if abs(own.high - 6) < own.step / 100 else self._ceilings.get(own.tensor, np.inf)
            low, high = max(low, 0), min(high, ceiling)
        if wanted is None and low == -np.inf:
            yield make_node("Identity", [step.source], [step.output])
            return
        clipped, scaled, whole = (f"{step.output}/{role}" for role in ("clipped", "scaled", "whole"))
        limits = constant("low", low), constant("high", min(high, float(np.finfo(np.float32).max)))
        yield make_node("Clip", [step.source, *limits], [clipped if wanted else step.output])
        if wanted:
            yield make_node("Div", [clipped, constant("step", wanted.step)], [scaled])
            yield make_node("Round", [scaled], [whole])
            yield make_node("Mul", [whole, constant("step", wanted.step)], [step.output])

    def extremes(self, tensors: Sequence[str], batches: Sequence[Sequence[Array]], threads: int) -> Extremes:
        # After a quantiser, where a ReLU that it stands for has been applied.
        places = {_plain(name): name for name in self._sources.values()}
        places |= {
            self.quantisers[each.quantiser].tensor: each.output
            for each in self._steps
            if isinstance(each, _Rounds)
        }
        names = [value.name for value in self._graph.inputs]
        feeds = [dict(zip(names, inputs, strict=True)) for inputs in batches]
        seen = glimpses(
            self._built([None] * len(self.quantisers), {}), [places[name] for name in tensors], feeds, threads
        )
        return {
            name: (
                min(each[places[name]].low for each in seen),
                max(each[places[name]].high for each in seen),
            )
            for name in tensors
        }

    @property
    def _is_nncf(self) -> bool:
        return any(name.startswith("zero_point_") for name in self._constants)

    def how_to_calibrate(self) -> str:
        if self._is_made:
            return "Name photographs like these with --calibration."
        where = "the calibration_data_reader of quantize_static"
        if self._model.producer_name != "onnx.quantize":
            where = "the calibration_dataset of nncf.quantize" if self._is_nncf else "the quantiser"
        return f"Quantise it again, and give {where} photographs like these, preprocessed as they are for the model."

    def how_to_narrow_weights(self) -> str:
        if self._is_made:
            return "Make the plan again with `samesight repair`, on this processor."
        if self._model.producer_name == "onnx.quantize":
            call = "quantize_static" if self.quantisers else "quantize_dynamic"
            return f"Quantise it again with {call}(..., per_channel=True, reduce_range=True)."
        if self._is_nncf:
            options = "nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)"
            return f"Quantise it again with nncf.quantize(..., advanced_parameters={options})."
        return (
            "Quantise it again with 7-bit weights, as `samesight convert` and `repair` do on this processor."
        )

    def how_to_leave_out(self, operators: Sequence[Operator]) -> str:
        names = [operator.name for operator in operators]
        if self._is_made:
            return "`samesight repair` finds the layers to keep in float."
        if self._model.producer_name == "onnx.quantize":
            return f"Quantise it again with quantize_static(..., nodes_to_exclude={names})."
        if self._is_nncf:
            return (
                f"Quantise it again with nncf.quantize(..., ignored_scope=nncf.IgnoredScope(names={names}))."
            )
        return f"Quantise it again, with these nodes left in float: {', '.join(names)}."


def _plain(name: str) -> str:
    """As the float model names it."""
    for suffix in _ADDED_SUFFIXES:
        name = name.removesuffix(suffix)
    return name


def _attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def _ceilings(model: onnx.ModelProto) -> dict[str, float]:
    clips = [node for node in model.graph.node if node.op_type == "Clip"]
    constants = constants_of(model) if clips else {}
    found = {node.output[0]: each.f for node in clips for each in node.attribute if each.name == "max"}
    return found | {
        node.output[0]: constants[name].item()
        for node in clips
        for name in node.input[2:]
        if name in constants
    }
