"""A float .tflite model as the ONNX graph that `samesight repair` quantises.

That graph is never run. It has the layers with their weights, the operators that only move values, and the
rectifiers. Any other operator is a node of an unknown kind. Feature maps have their channels first, as in ONNX.
"""

import copy
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.conversion.members import with_members_of
from edgetpu.harness.from_outline import FROM_ONNX, PLACE, FromOutline
from edgetpu.harness.simulation import kind_of, name_of, real_values
from samesight import SamesightError
from samesight.plugin import Array
from samesight.plugin.onnx import Int8Kernels

_FUSED = schema.ActivationFunctionType
_CHANNELS = 3
_GATES = {"LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish", "RELU": "Relu", "MUL": "Mul"}


class TfliteOutline:
    kernels = Int8Kernels(unsigned=True, rounds_outputs=True)

    def __init__(self, content: bytes) -> None:
        self.content, self._model = content, unpacked(content)
        self._main = main = self._model.subgraphs[0]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._names: dict[int, str] = {}
        self._indices: dict[str, int] = {}
        """For each name, the tensor that has its values."""
        self._rows: set[str] = set()
        """What a FULLY_CONNECTED reads, whose channels stay last."""
        self._makers: dict[int, str] = {}
        inputs = [onnx.ValueInfoProto(name=self._named(index)) for index in main.inputs]
        for place, operator in enumerate(main.operators):
            self._add(place, operator)
        outputs = [onnx.ValueInfoProto(name=self._names[index]) for index in main.outputs]
        self.graph = helper.make_model(
            helper.make_graph(self._nodes, "outline", inputs, outputs, list(self._constants.values()))
        )

    def tensors(
        self, names: Sequence[str], batches: Iterable[Mapping[str, Array]], threads: int
    ) -> Iterator[dict[str, Array]]:
        model, main = copy.copy(self._model), copy.copy(self._main)
        main.outputs = sorted({self._indices[name] for name in names}.difference(main.inputs))
        model.subgraphs, model.signatureDefs = [main, *model.subgraphs[1:]], None
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "probing.tflite")
            path.write_bytes(packed(model))
            with BasicEngine(path, "cpu", num_threads=threads or None) as engine:
                for batch in batches:
                    [image] = batch.values()
                    engine.reset_state()
                    found = dict(zip([*main.inputs, *main.outputs], [image, *engine.run(image)], strict=True))
                    yield {name: self._as_in_onnx(name, found[self._indices[name]]) for name in names}

    def written(self, graph: onnx.ModelProto) -> bytes:
        return with_members_of(self.content, packed(FromOutline(self._model, self._names).model(graph.graph)))

    def _as_in_onnx(self, name: str, values: Array) -> Array:
        return np.moveaxis(values, _CHANNELS, 1) if values.ndim == 4 and name not in self._rows else values

    def _named(self, index: int, suffix: str = "") -> str:
        name = f"{name_of(self._main, index)}#{index}{suffix}"
        self._indices[name] = int(index)
        if not suffix:
            self._names[int(index)] = name
        return name

    def _add(self, place: int, operator: Any) -> None:
        kind = kind_of(self._model, operator)
        if operator.outputs is None or not len(operator.outputs):
            raise SamesightError(f"its {kind} keeps a state, which cannot be calibrated. Use fp32.")
        read = [
            self._names[x] for x in (() if operator.inputs is None else operator.inputs) if x in self._names
        ]
        outputs = list(map(self._named, operator.outputs))
        fused = getattr(operator.builtinOptions, "fusedActivationFunction", _FUSED.NONE)
        if kind in FROM_ONNX and len(read) == 1 and (weights := self._weights(kind, operator)) is not None:
            self._layer(place, kind, operator, weights)
        elif not fused and (move := self._move(kind, operator, len(read))):
            op_type, constants, attributes = move
            self._node(op_type, [*read, *map(self._constant, constants)], outputs, place, **attributes)
        elif not fused and kind in _GATES and len(read) == len(operator.inputs):
            self._node(_GATES[kind], read, outputs, place)
        else:
            self._node(kind, read, outputs, place, domain="tflite")
        self._makers |= dict.fromkeys(map(int, operator.outputs), kind)

    def _weights(self, kind: str, operator: Any) -> Array | None:
        """(outputs, inputs of a group, *kernel), if it is a layer that can be quantised."""
        given, *stored = (self._main.tensors[index] for index in operator.inputs if index >= 0)
        constants = [real_values(self._model, tensor) for tensor in stored]
        options = operator.builtinOptions or schema.FullyConnectedOptionsT()
        if options.fusedActivationFunction not in (_FUSED.NONE, _FUSED.RELU, _FUSED.RELU6):
            return None
        if not all(constants) or any(x.type != schema.TensorType.FLOAT32 for x in (given, *stored)):
            return None
        weights = np.transpose(constants[0][0], np.argsort(FROM_ONNX[kind]))  # type: ignore[index]
        # FULLY_CONNECTED may flatten its input first.
        return weights if weights.ndim == 4 or weights.shape[1] == given.shape[-1] else None

    def _layer(self, place: int, kind: str, operator: Any, weights: Array) -> None:
        given, stored, *bias = (int(index) for index in operator.inputs if index >= 0)
        [output], options = operator.outputs, operator.builtinOptions or schema.FullyConnectedOptionsT()
        # Layers may share a buffer through tensors of their own.
        inputs = [self._constant(weights, f"{kind} {self._main.tensors[stored].buffer} {weights.shape}")]
        inputs += [self._constant(real_values(self._model, self._main.tensors[x])[0]) for x in bias]  # type: ignore[index]
        fused = options.fusedActivationFunction
        # What a rectifier cuts off needs no room, so the values after it stand for those before.
        product = self._named(output, " unrectified") if fused else self._names[output]
        if kind == "FULLY_CONNECTED":
            self._rows.add(rows := self._named(given, f" rows {place}"))
            self._node("Rows", [self._names[given]], [rows], None, domain="tflite")
            self._node("Gemm", [rows, *inputs], [product], place, transB=1)
        else:
            attributes = {
                "group": int(self._main.tensors[given].shape[_CHANNELS]) // weights.shape[1],
                "strides": [options.strideH, options.strideW],
                "dilations": [options.dilationHFactor, options.dilationWFactor],
                "auto_pad": "SAME_UPPER" if options.padding == schema.Padding.SAME else "VALID",
            }
            self._node("Conv", [self._names[given], *inputs], [product], place, **attributes)
        if fused:
            limits = [self._constant(np.array(x, np.float32)) for x in (0, 6) if fused == _FUSED.RELU6]
            self._node("Clip" if limits else "Relu", [product, *limits], [self._names[output]], None)

    def _move(self, kind: str, operator: Any, read: int) -> tuple[str, list[Array], dict[str, int]] | None:
        """The ONNX operator that does the same to whole channels, with its constants and attributes."""
        ends = [self._main.tensors[x] for x in (*operator.outputs, *operator.inputs) if x in self._names]
        if any(x.shape is None or len(x.shape) != 4 or x.type != schema.TensorType.FLOAT32 for x in ends):
            return None
        if kind == "CONCATENATION" and read == len(operator.inputs):
            return ("Concat", [], {"axis": 1}) if operator.builtinOptions.axis % 4 == _CHANNELS else None
        if read != 1:
            return None
        *made, given = (int(x.shape[_CHANNELS]) for x in ends)
        if kind in ("SPLIT", "SPLIT_V") and sum(made) == given:
            return "Split", [np.array(made)], {"axis": 1}
        if kind == "SLICE":
            starts = self._main.tensors[operator.inputs[1]]
            data = bytes(self._model.buffers[starts.buffer].data)
            start = np.frombuffer(data, f"<i{len(data) // 4}")[_CHANNELS]
            return "Slice", [np.array([x], np.int64) for x in (start, start + made[0], 1)], {}
        # PADV2 fills in the lowest float, which no range holds.
        is_pooling = kind == "MAX_POOL_2D" and self._makers.get(operator.inputs[0]) != "PADV2"
        keeps_channels = (is_pooling or kind in ("PAD", "RESIZE_NEAREST_NEIGHBOR")) and made == [given]
        return ("Identity", [], {}) if keeps_channels else None

    def _constant(self, values: Array, name: str = "") -> str:
        name = name or f"constant {len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(np.asarray(values, order="C"), name)
        return name

    def _node(
        self, op_type: str, inputs: Sequence[str], outputs: Sequence[str], place: int | None, **more: Any
    ) -> None:
        more[PLACE] = place
        self._nodes.append(helper.make_node(op_type, inputs, outputs, **more))
