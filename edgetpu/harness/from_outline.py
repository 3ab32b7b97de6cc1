"""An outline that has got Q/DQ nodes, as a .tflite model again."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import numpy_helper

from edgetpu.harness.simulation import kind_of
from samesight.plugin import Array

PLACE = "place"
"""The attribute that says which of the model's operators a node stands for."""
FROM_ONNX = {"CONV_2D": (0, 2, 3, 1), "DEPTHWISE_CONV_2D": (1, 2, 3, 0), "FULLY_CONNECTED": (0, 1)}
"""For each kind of layer, which axes of ONNX's weights its own are."""
_TYPES = schema.TensorType
_MOVES = ("Concat", "Split", "Slice", "Identity")
_RECTIFIERS = {"Relu": "RELU", "Clip": "RELU6"}
# The first versions with a scale for each channel. An older runtime must refuse these, and not misread them.
_BY_CHANNEL = {"DEQUANTIZE": 5, "FULLY_CONNECTED": 12}
_LAST_OLD_CODE = 127


class _Stored(NamedTuple):
    values: Array
    scales: Array | None = None
    """For codes, a scale for each output channel."""


class FromOutline:
    """An operator computes in int8 where the outline has Q/DQ pairs on all its sides."""

    def __init__(self, source: Any, names: Mapping[int, str]) -> None:
        """names: the outline's, for each of the source's tensors that is no constant."""
        self._source, self._original, self._names = source, source.subgraphs[0], names
        self._model, self._main = copy.copy(source), copy.copy(self._original)
        self._model.subgraphs = [self._main, *source.subgraphs[1:]]
        self._model.buffers, self._model.operatorCodes = list(source.buffers), list(source.operatorCodes)
        self._main.tensors, self._main.operators = [], []
        self._floats: dict[str, int] = {}
        self._codes: dict[str, int] = {}
        """By name, the int8 tensors. A float one is made from such a tensor when it is first read."""
        self._unrounded: dict[int, int] = {}
        self._aliases: dict[str, str] = {}
        self._stored: dict[str, _Stored] = {}
        self._kept: dict[int, int] = {}
        self._buffers: dict[bytes, int] = {}
        self._readers: dict[str, list[onnx.NodeProto | None]] = defaultdict(list)

    def model(self, graph: onnx.GraphProto) -> Any:
        self._stored = {x.name: _Stored(numpy_helper.to_array(x)) for x in graph.initializer}
        for node in graph.node:
            for name in node.input:
                self._readers[name].append(node)
        for output in graph.output:
            self._readers[output.name].append(None)
        self._floats = {
            self._names[x]: self._tensor(self._original.tensors[x]) for x in self._original.inputs
        }
        for node in graph.node:
            place = next((entry.i for entry in node.attribute if entry.name == PLACE), None)
            self._added(node) if place is None else self._copied(node, self._original.operators[place])
        self._restore_ends()
        self._drop_unused_buffers()
        return self._model

    def _added(self, node: onnx.NodeProto) -> None:
        """One that stands for no operator of the source."""
        given, [output] = self._aliases.get(node.input[0], node.input[0]), node.output
        constants = [self._stored[name].values for name in node.input[1:]]
        if given in self._stored:
            codes, scales = self._stored[given]
            self._stored[output] = _Stored(codes, np.ravel(constants[0]) * (1 if scales is None else scales))
        elif node.op_type == "QuantizeLinear":
            if output not in self._codes:
                exact = self._float(given)
                self._codes[output] = self._quantised(self._main.tensors[exact], node)
                self._unrounded[self._codes[output]] = exact
        elif node.op_type == "Mul":
            options = {
                "builtinOptionsType": schema.BuiltinOptions.MulOptions,
                "builtinOptions": schema.MulOptionsT(),
            }
            factors = self._constant(_Stored(constants[0].ravel()))
            self._floats[output] = self._applied("MUL", [self._float(given), factors], **options)
        elif node.op_type in _RECTIFIERS:
            self._floats[output] = self._rectified(given, _RECTIFIERS[node.op_type])
        else:
            self._aliases[output] = given

    def _rectified(self, name: str, kind: str) -> int:
        last = self._main.operators[-1]
        if (
            name in self._floats
            and list(last.outputs) == [self._floats[name]]
            and kind_of(self._model, last) in FROM_ONNX
        ):
            last.builtinOptions.fusedActivationFunction = getattr(schema.ActivationFunctionType, kind)
            return self._floats[name]
        return self._applied(kind, [self._float(name)])

    def _copied(self, node: onnx.NodeProto, source: Any) -> None:
        operator, kind = copy.copy(source), kind_of(self._source, source)
        read = [self._aliases.get(name, name) for name in node.input if name not in self._stored]
        stored = [self._stored[name] for name in node.input if name in self._stored]
        has_codes = all(name in self._codes for name in read)
        is_int8_layer = len(stored) == 2 and stored[1].scales is not None
        rounders = [self._rounder(name) for name in node.output if name in self._readers]
        can_be_int8 = node.op_type in _MOVES or (node.op_type == "Conv" and is_int8_layer) or kind == "ADD"
        has_weights = node.op_type in ("Conv", "Gemm")
        in_int8 = can_be_int8 and has_codes and all(rounders) and (kind != "ADD" or len(read) == 2)
        if node.op_type == "Gemm" and is_int8_layer:
            # Its output is not to be rounded, and the kernel that writes floats rounds its own input.
            inputs, stored[1] = (
                [self._unrounded[self._codes[read[0]]]],
                _Stored(stored[1].values * stored[1].scales),
            )
        else:
            inputs = list(map(self._int8 if in_int8 else self._float, read))
        if has_weights:
            operator.inputs = [*inputs, *self._weights(kind, stored, is_int8_layer)]
            operator.builtinOptionsType = (
                source.builtinOptionsType or schema.BuiltinOptions.FullyConnectedOptions
            )
            operator.builtinOptions = copy.copy(source.builtinOptions or schema.FullyConnectedOptionsT())
            operator.builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.NONE
            if node.op_type == "Gemm" and is_int8_layer:
                operator.opcodeIndex, operator.builtinOptions.asymmetricQuantizeInputs = (
                    self._code(kind, True),
                    True,
                )
        elif source.inputs is not None:
            computed = iter(inputs)
            operator.inputs = [
                next(computed) if x in self._names else self._as_it_was(x) for x in source.inputs
            ]
        operator.outputs = []
        for name, index in zip(node.output, source.outputs, strict=True):
            tensor = self._inner(index)
            if in_int8:
                # A part of a split that nothing reads needs the same scale as the others.
                rounder = self._rounder(name)
                operator.outputs.append(self._quantised(tensor, rounder or rounders[0]))
                self._codes |= {rounder.output[0]: operator.outputs[-1]} if rounder else {}
            else:
                self._floats[name] = self._tensor(tensor)
                operator.outputs.append(self._floats[name])
        if source.intermediates is not None:
            operator.intermediates = list(map(self._as_it_was, source.intermediates))
        self._main.operators.append(operator)

    def _rounder(self, name: str) -> Any:
        """The QuantizeLinear that alone reads the tensor, or None."""
        first, *others = self._readers.get(name, [None])
        return first if first and first.op_type == "QuantizeLinear" and not others else None

    def _weights(self, kind: str, stored: Sequence[_Stored], as_codes: bool) -> list[int]:
        (values, scales), *bias = stored
        axes = FROM_ONNX[kind]
        weights = self._constant(_Stored(values.transpose(axes), scales), axes.index(0))
        if scales is not None and not as_codes:
            # XNNPACK does this once, as it loads the model.
            weights = self._applied("DEQUANTIZE", [weights], opcodeIndex=self._code("DEQUANTIZE", True))
        zeros = _Stored(np.zeros(len(values), np.float32))
        return [weights, self._constant(bias[0] if bias else zeros)]

    def _float(self, name: str) -> int:
        name = self._aliases.get(name, name)
        if name not in self._floats:
            self._floats[name] = self._applied("DEQUANTIZE", [self._int8(name)])
        return self._floats[name]

    def _int8(self, name: str) -> int:
        codes = self._codes[name]
        if codes in self._unrounded and all(codes not in each.outputs for each in self._main.operators):
            self._main.operators.append(
                schema.OperatorT(self._code("QUANTIZE"), [self._unrounded[codes]], [codes])
            )
        return codes

    def _applied(self, kind: str, inputs: list[int], **fields: Any) -> int:
        """The float output, in the first input's shape."""
        like = self._main.tensors[inputs[0]]
        output = self._tensor(schema.TensorT(like.shape, _TYPES.FLOAT32, shapeSignature=like.shapeSignature))
        operator = schema.OperatorT(self._code(kind), inputs, [output])
        vars(operator).update(fields)
        self._main.operators.append(operator)
        return output

    def _quantised(self, like: Any, rounder: onnx.NodeProto) -> int:
        scale, zero = (self._stored[name].values for name in rounder.input[1:])
        tensor = schema.TensorT(like.shape, _TYPES.INT8, name=like.name, shapeSignature=like.shapeSignature)
        signed_zero = int(zero) + np.iinfo(np.int8).min
        tensor.quantization = schema.QuantizationParametersT(scale=[float(scale)], zeroPoint=[signed_zero])
        return self._tensor(tensor)

    def _constant(self, stored: _Stored, axis: int = 0) -> int:
        values, scales = stored
        values = values.astype(np.float32) if scales is None else values
        if (content := values.tobytes()) not in self._buffers:
            self._buffers[content] = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        tensor = schema.TensorT(
            values.shape, getattr(_TYPES, values.dtype.name.upper()), self._buffers[content]
        )
        if scales is not None:
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales.astype(np.float32),
                zeroPoint=np.zeros(len(scales), np.int64),
                quantizedDimension=axis,
            )
        return self._tensor(tensor)

    def _inner(self, index: int) -> Any:
        """A converter's names can take a twentieth of the file, so it gets the short one."""
        tensor = copy.copy(self._original.tensors[index])
        tensor.name = self._names[index].rpartition("#")[0].encode()
        return tensor

    def _as_it_was(self, index: int) -> int:
        if index >= 0 and index not in self._kept:
            self._kept[index] = self._tensor(self._original.tensors[index])
            self._main.tensors[-1].name = None
        return self._kept.get(index, -1)

    def _tensor(self, tensor: Any) -> int:
        self._main.tensors.append(copy.copy(tensor))
        self._main.tensors[-1].name = tensor.name or b""
        return len(self._main.tensors) - 1

    def _code(self, kind: str, by_channel: bool = False) -> int:
        wanted = getattr(schema.BuiltinOperator, kind), _BY_CHANNEL[kind] if by_channel else 1
        known = [(code.builtinCode, code.version) for code in self._model.operatorCodes]
        if wanted not in known:
            self._model.operatorCodes.append(
                schema.OperatorCodeT(min(wanted[0], _LAST_OLD_CODE), None, wanted[1], wanted[0])
            )
        return [*known, wanted].index(wanted)

    def _restore_ends(self) -> None:
        ends = {
            int(x): self._float(self._names[x]) for x in (*self._original.inputs, *self._original.outputs)
        }
        for index, own in ends.items():
            self._main.tensors[own].name = self._original.tensors[index].name
        self._main.inputs = [ends[x] for x in self._original.inputs]
        self._main.outputs = [ends[x] for x in self._original.outputs]
        self._model.signatureDefs = copy.deepcopy(self._source.signatureDefs)
        for signature in self._model.signatureDefs or ():
            for entry in (*signature.inputs, *signature.outputs) if not signature.subgraphIndex else ():
                entry.tensorIndex = ends[entry.tensorIndex]

    def _drop_unused_buffers(self) -> None:
        model = self._model
        model.metadata = [entry for entry in model.metadata or () if entry.name != b"min_runtime_version"]
        used = {
            each.buffer
            for each in (*model.metadata, *(x for graph in model.subgraphs for x in graph.tensors))
        }
        model.buffers = [x if index in used else schema.BufferT() for index, x in enumerate(model.buffers)]
