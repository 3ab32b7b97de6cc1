"""Rewriting a model into the form that Coral's compiler and programs expect."""

import copy
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.models.structure import operator_name

_RECTIFIERS = (schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6)


def unpacked(content: bytes) -> Any:
    """As objects, with the weights that were stored after the FlatBuffer in their buffers."""
    model = schema.ModelT.InitFromPackedBuf(content)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        buffer.offset = buffer.size = 0
    return model


def for_coral(content: bytes) -> bytes:
    """The same function, with its weights inside the FlatBuffer, and with PAD where that does PADV2's work."""
    model = unpacked(content)
    graph = model.subgraphs[0]
    names = operator_names(model)
    rectified = {
        operator.outputs[0]
        for name, operator in zip(names, graph.operators, strict=True)
        if name in ("RELU", "RELU6")
        or getattr(operator.builtinOptions, "fusedActivationFunction", 0) in _RECTIFIERS
    }
    readers: dict[int, set[str]] = {tensor: {"output"} for tensor in graph.outputs}
    for name, operator in zip(names, graph.operators, strict=True):
        for tensor in operator.inputs:
            readers.setdefault(tensor, set()).add(name)
    for name, operator in zip(names, graph.operators, strict=True):
        # Max pooling is padded with the lowest float. After a ReLU, zero never wins either.
        pooled = name == "PADV2" and readers.get(operator.outputs[0]) == {"MAX_POOL_2D"}
        if pooled and operator.inputs[0] in rectified and _is_negative(model, operator.inputs[2]):
            operator.opcodeIndex, operator.inputs = (
                code_of(model, schema.BuiltinOperator.PAD),
                operator.inputs[:2],
            )
            operator.builtinOptionsType, operator.builtinOptions = schema.BuiltinOptions.NONE, None
    return packed(model)


def taking_bytes(content: bytes) -> bytes:
    """An int8 model with a uint8 input, since pycoral copies a camera's bytes into the input as they are."""
    model = unpacked(content)
    graph = model.subgraphs[0]
    [signed_index], unsigned_index = graph.inputs, len(graph.tensors)
    signed = graph.tensors[signed_index]
    unsigned = copy.deepcopy(signed)
    unsigned.type = schema.TensorType.UINT8
    unsigned.quantization.zeroPoint = np.add(signed.quantization.zeroPoint, 128)
    signed.name += b"_int8"
    graph.tensors.append(unsigned)
    quantise = code_of(model, schema.BuiltinOperator.QUANTIZE)
    graph.operators.insert(0, schema.OperatorT(quantise, [unsigned_index], [signed_index]))
    graph.inputs = [unsigned_index]
    for signature in model.signatureDefs or []:
        signature.inputs[0].tensorIndex = unsigned_index
    return packed(model)


def packed(model: Any) -> bytes:
    builder = _AligningBuilder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _AligningBuilder(flatbuffers.Builder):  # type: ignore[misc]
    """The schema aligns weights to 16 bytes, which the generated Python code forgets."""

    def CreateNumpyVector(self, x: Any) -> Any:
        self.Prep(16, x.nbytes)
        return super().CreateNumpyVector(x)


def operator_names(model: Any) -> list[str]:
    codes = (model.operatorCodes[operator.opcodeIndex] for operator in model.subgraphs[0].operators)
    return [operator_name(code.builtinCode, code.deprecatedBuiltinCode, code.customCode) for code in codes]


def _is_negative(model: Any, tensor: int) -> bool:
    described = model.subgraphs[0].tensors[tensor]
    data = model.buffers[described.buffer].data
    return (
        described.type == schema.TensorType.FLOAT32
        and data is not None
        and bool(data.view(np.float32)[0] < 0)
    )


def code_of(model: Any, builtin: int) -> int:
    known = [code.builtinCode for code in model.operatorCodes]
    if builtin not in known:
        model.operatorCodes.append(schema.OperatorCodeT(builtin, None, 1, builtin))
    return [*known, builtin].index(builtin)
