"""A quantised .tflite model as float operators, with a QUANTIZE and a DEQUANTIZE wherever it is to round."""

import copy
import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.models.structure import operator_name
from samesight.plugin import Array
from samesight.plugin.layers import Extremes, Operator, Quantiser, Unround

_TYPES = schema.TensorType
CODES = {_TYPES.INT8: "int8", _TYPES.UINT8: "uint8", _TYPES.INT16: "int16"}
CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_BIASES = {_TYPES.INT32: "int32", _TYPES.INT64: "int64"}
_FLOATS = {_TYPES.FLOAT32: "float32", _TYPES.FLOAT16: "float16"}
_PRODUCTS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL")
# litert-torch writes each module's class before its name.
_TORCH_CLASS = re.compile(r"(?:\w+\.)+[A-Z][A-Za-z0-9]*(?:_|/)")
_VALUES_AT_ONCE = 2**26


def kind_of(model: Any, operator: Any) -> str:
    code = model.operatorCodes[operator.opcodeIndex]
    return operator_name(code.builtinCode, code.deprecatedBuiltinCode, code.customCode)


def _stored_name(tensor: Any) -> str:
    return str((tensor.name or b"").decode(errors="replace"))


def name_of(graph: Any, index: int) -> str:
    # The converter joins the names of all that it fused.
    return _TORCH_CLASS.sub("", _stored_name(graph.tensors[index]).split(";")[0]) or f"tensor {index}"


def _is_scaled(tensor: Any) -> bool:
    scale = getattr(tensor.quantization, "scale", None)
    return tensor.type not in _FLOATS and scale is not None and len(scale) > 0


def limits_of(tensor: Any) -> tuple[float, float] | None:
    if tensor.type not in CODES or not _is_scaled(tensor):
        return None
    codes, scale, zero = (
        np.iinfo(CODES[tensor.type]),
        tensor.quantization.scale[0],
        tensor.quantization.zeroPoint[0],
    )
    return float((codes.min - zero) * scale), float((codes.max - zero) * scale)


def real_values(model: Any, tensor: Any) -> tuple[Array, Array] | None:
    """A constant's values and their steps, unless it holds whole numbers."""
    data = model.buffers[tensor.buffer].data
    dtype = (CODES | _BIASES if _is_scaled(tensor) else _FLOATS).get(tensor.type)
    if data is None or not len(data) or dtype is None or tensor.sparsity:
        return None
    values = np.frombuffer(bytes(data), dtype).reshape(() if tensor.shape is None else tensor.shape)
    if not _is_scaled(tensor):
        return values.astype(np.float32), np.zeros(())
    own = tensor.quantization
    axis = min(own.quantizedDimension, values.ndim - 1)
    scale, zero = (
        np.reshape(each, [-1 if at == axis else 1 for at in range(values.ndim)])
        for each in (own.scale, own.zeroPoint)
    )
    return np.asarray((values - zero) * scale, np.float32), scale


class TfliteSimulation:
    def __init__(self, model: Any, save: Callable[[Any, Path], Any]) -> None:
        self._model, self._save, self._graph = model, save, model.subgraphs[0]
        self.operators: list[Operator] = []
        self.quantisers: list[Quantiser] = []
        self._rounded: list[int] = []
        """The tensor of each quantiser."""
        self._places: list[int] = []
        """Each operator's place in the file."""
        self._last: dict[str, int] = {}
        self._unrounded: dict[int, Array] = {}
        self._sources: dict[int, str] = {}
        """For each tensor on the image, the name of what it is before any conversion."""
        for index in map(int, self._graph.inputs):
            self._add(index)
        for place, operator in enumerate(self._graph.operators):
            kind, read = (
                kind_of(model, operator),
                [self._sources[x] for x in operator.inputs if x in self._sources],
            )
            if not read or kind == "SHAPE":
                continue
            outputs = [self._add(int(x), read[0] if kind in CONVERSIONS else "") for x in operator.outputs]
            if kind not in CONVERSIONS:
                has_weights, joins = kind in _PRODUCTS and len(read) == 1, kind in ("CONCATENATION", "PACK")
                self.operators.append(Operator(outputs[0], kind, read, outputs, has_weights, joins))
                self._places.append(place)

    def _add(self, index: int, source: str = "") -> str:
        tensor, name = self._graph.tensors[index], name_of(self._graph, index)
        name = self._sources[index] = source or (f"{name} (tensor {index})" if name in self._last else name)
        self._last[name] = index
        if limits := limits_of(tensor):
            self.quantisers.append(Quantiser(name, *limits, 2 ** np.iinfo(CODES[tensor.type]).bits - 1))
            self._rounded.append(index)
        return name

    def write(
        self, quantisers: Sequence[Quantiser | None], exact: Collection[int], unround: Unround, folder: Path
    ) -> Any:
        changed = {own.tensor for own, new in zip(self.quantisers, quantisers, strict=True) if own != new}
        constants = {}
        for at, (operator, place) in enumerate(zip(self.operators, self._places, strict=True)):
            for index in (
                int(x) for x in self._graph.operators[place].inputs if x >= 0 and x not in self._sources
            ):
                tensor = self._graph.tensors[index]
                is_wanted = at in exact or (tensor.type in _BIASES and operator.inputs[0] in changed)
                if is_wanted and _is_scaled(tensor) and (rounded := real_values(self._model, tensor)):
                    if index not in self._unrounded:
                        self._unrounded[index] = unround(*rounded)
                    constants[index] = self._unrounded[index]
        return self._save(self._built(quantisers, constants), folder)

    def _built(self, quantisers: Sequence[Quantiser | None], exact: dict[int, Array]) -> Any:
        draft = _Draft(self._model)
        graph, changes = (
            draft.graph,
            dict(zip(self._rounded, zip(self.quantisers, quantisers, strict=True), strict=True)),
        )
        for index in changes:
            graph.tensors[index] = _in_float(graph.tensors[index])
        for index in {
            int(x) for place in self._places for x in self._graph.operators[place].inputs if x >= 0
        }:
            tensor = graph.tensors[index]
            if _is_scaled(tensor) and (rounded := real_values(self._model, tensor)):
                draft.store(index, exact.get(index, rounded[0]))
        graph.inputs = [draft.before(x, changes[x][1]) if x in changes else x for x in map(int, graph.inputs)]
        draft.flush()
        for operator in map(copy.copy, self._graph.operators):
            if kind_of(self._model, operator) in CONVERSIONS and operator.inputs[0] in self._sources:
                operator = draft.copying(operator.inputs[0], operator.outputs[0])
            operator.outputs = [
                draft.before(x, changes[x][1], _activation(changes[x][0])) if x in changes else x
                for x in map(int, operator.outputs)
            ]
            graph.operators.append(operator)
            draft.flush()
        return draft.model

    def extremes(self, tensors: Sequence[str], batches: Sequence[Sequence[Array]], threads: int) -> Extremes:
        model, found = self._built([None] * len(self.quantisers), {}), {}
        graph = model.subgraphs[0]
        for name in {self._sources[int(graph.inputs[0])]}.intersection(tensors):
            found[name] = _ends([inputs[0] for inputs in batches])
        inner = [name for name in tensors if name not in found]
        sizes = (
            np.cumsum([np.prod(graph.tensors[self._last[name]].shape) for name in inner]) // _VALUES_AT_ONCE
        )
        for window in np.unique(sizes):
            names = [name for name, own in zip(inner, sizes, strict=True) if own == window]
            graph.outputs = [self._last[name] for name in names]
            with tempfile.TemporaryDirectory() as folder:
                path = self._save(model, Path(folder)).path
                with BasicEngine(path, "cpu", num_threads=threads) as engine:
                    seen = [[_ends([values]) for values in engine.run(inputs[0])] for inputs in batches]
            found |= {name: _ends([own[at] for own in seen]) for at, name in enumerate(names)}
        return found

    @property
    def _is_from_torch(self) -> bool:
        return any(_TORCH_CLASS.match(_stored_name(tensor)) for tensor in self._graph.tensors)

    def how_to_calibrate(self) -> str:
        where = "the quantiser's calibrate()" if self._is_from_torch else "converter.representative_dataset"
        return f"Convert it again, and give {where} photographs like these, preprocessed as they are for the model."

    def how_to_leave_out(self, operators: Sequence[Operator]) -> str:
        stored = {
            name: _stored_name(self._graph.tensors[index]) for index, name in reversed(self._sources.items())
        }
        names = [stored[operator.name] for operator in operators]
        scaled = (
            ", or give its parts like sizes before they are joined" if any(x.joins for x in operators) else ""
        )
        if self._is_from_torch:
            return f'Quantise it again, with algorithm_key="no_quantize" in the recipe for {names}{scaled}.'
        return f"Convert it again with tf.lite.experimental.QuantizationDebugOptions(denylisted_nodes={names}){scaled}."


def _ends(arrays: Sequence[Any]) -> tuple[float, float]:
    return min(float(np.min(x, initial=0)) for x in arrays), max(float(np.max(x, initial=0)) for x in arrays)


def _activation(quantiser: Quantiser) -> str:
    """A converter may drop a ReLU or a ReLU6, whose work the range then does."""
    if quantiser.low:
        return ""
    return "RELU6" if abs(quantiser.high - 6) < quantiser.step / 10 else "RELU"


def _in_float(tensor: Any) -> Any:
    tensor = copy.copy(tensor)
    tensor.type, tensor.quantization = _TYPES.FLOAT32, None
    return tensor


class _Draft:
    """A copy of a model that has no operators yet."""

    def __init__(self, model: Any) -> None:
        self.model, self.graph = copy.copy(model), copy.copy(model.subgraphs[0])
        self.model.subgraphs = [self.graph, *model.subgraphs[1:]]
        self.model.buffers, self.model.operatorCodes = list(model.buffers), list(model.operatorCodes)
        self.model.signatureDefs = self.model.metadata = None
        self.graph.tensors, self.graph.operators = list(self.graph.tensors), []
        self._waiting: list[Any] = []
        self._codes: dict[str, int] = {}

    def store(self, index: int, values: Array) -> None:
        self.model.buffers.append(
            schema.BufferT(data=np.frombuffer(values.astype(np.float32).tobytes(), np.uint8))
        )
        self.graph.tensors[index] = _in_float(self.graph.tensors[index])
        self.graph.tensors[index].buffer = len(self.model.buffers) - 1

    def copying(self, source: int, target: int) -> Any:
        operator = self._operator("RESHAPE", source, target)
        operator.builtinOptionsType = schema.BuiltinOptions.ReshapeOptions
        operator.builtinOptions = schema.ReshapeOptionsT(newShape=self.graph.tensors[source].shape)
        return operator

    def before(self, index: int, quantiser: Quantiser | None, activation: str = "") -> int:
        """A tensor that becomes this one when it is rounded. `flush` adds the operators that do so."""
        if quantiser:
            kind = _TYPES.INT8 if quantiser.steps < 2**8 else _TYPES.INT16
            zero = np.iinfo(CODES[kind]).min - round(quantiser.low / quantiser.step)
            codes = self._like(index)
            self.graph.tensors[codes].type = kind
            self.graph.tensors[codes].quantization = schema.QuantizationParametersT(
                scale=[quantiser.step], zeroPoint=[zero]
            )
            source = self._like(index)
            self._waiting += [
                self._operator("QUANTIZE", source, codes),
                self._operator("DEQUANTIZE", codes, index),
            ]
            return source
        if activation:
            self._waiting.append(self._operator(activation, source := self._like(index), index))
            return source
        return index

    def flush(self) -> None:
        self.graph.operators += self._waiting
        self._waiting = []

    def _like(self, index: int) -> int:
        self.graph.tensors.append(copy.copy(self.graph.tensors[index]))
        self.graph.tensors[-1].name = f"rounding_{len(self.graph.tensors)}".encode()
        return len(self.graph.tensors) - 1

    def _operator(self, kind: str, source: int, target: int) -> Any:
        if kind not in self._codes:
            code = getattr(schema.BuiltinOperator, kind)
            self._codes[kind] = len(self.model.operatorCodes)
            self.model.operatorCodes.append(schema.OperatorCodeT(code, None, 1, code))
        return schema.OperatorT(self._codes[kind], [source], [target])
