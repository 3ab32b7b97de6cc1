"""Copies of a .tflite model that take the same input, and ignore it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.conversion.coral import packed, unpacked
from edgetpu.models.structure import Structure
from samesight.plugin import Array


def with_input(path: str, structure: Structure, values: Array) -> bytes:
    """Its layers read these values."""
    model = unpacked(Path(path).read_bytes())
    graph = model.subgraphs[0]
    [image] = graph.inputs
    pinned = _constant(model, graph.tensors[image], _coded(values, structure.inputs[0]))
    for operator in graph.operators:
        operator.inputs = [pinned if index == image else index for index in operator.inputs]
    return packed(model)


def with_outputs(path: str, structure: Structure, outputs: Mapping[str, Array]) -> bytes:
    """It has no layers, and gives these."""
    model = unpacked(Path(path).read_bytes())
    graph = model.subgraphs[0]
    reshape = schema.OperatorCodeT()
    reshape.builtinCode = reshape.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
    model.operatorCodes, model.subgraphs, graph.operators = [reshape], [graph], []
    for index, own in zip(graph.outputs, structure.outputs, strict=True):
        values, tensor, operator = _coded(outputs[own.name], own), graph.tensors[index], schema.OperatorT()
        tensor.shape, tensor.shapeSignature = list(values.shape), None
        lengths = schema.TensorT()
        lengths.type = schema.TensorType.INT32
        operator.inputs = [
            _constant(model, tensor, values),
            _constant(model, lengths, np.array(values.shape, np.int32)),
        ]
        operator.outputs = [index]
        graph.operators.append(operator)
    return packed(model)


def _coded(values: Array, tensor: Any) -> Array:
    if values.dtype.kind == "f" and tensor.scale:
        limits = np.iinfo(tensor.dtype)
        values = (np.rint(values / tensor.scale) + tensor.zero_point).clip(limits.min, limits.max)
    return np.ascontiguousarray(values, tensor.dtype)


def _constant(model: Any, like: Any, values: Array) -> int:
    """The index of a new tensor."""
    tensors: list[Any] = model.subgraphs[0].tensors
    tensor, buffer = copy.copy(like), schema.BufferT()
    buffer.data = np.frombuffer(values.tobytes(), np.uint8)
    tensor.name, tensor.buffer = f"pinned_{len(tensors)}", len(model.buffers)
    tensor.shape, tensor.shapeSignature = list(values.shape), None
    model.buffers.append(buffer)
    tensors.append(tensor)
    return len(tensors) - 1
