"""Copies of an ONNX model that take the same inputs, and ignore the image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from samesight.base.arrays import Array
from samesight.onnx_tools.files import graphs_in, read_onnx

_PINNED = "samesight/pinned"


def _constant(name: str, values: Array) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))


def with_input(path: Path, name: str, values: Array) -> bytes:
    """Its layers read these values. They still depend on the input, so that no runtime folds them away."""
    model = read_onnx(path)
    for node in (node for graph in graphs_in(model.graph) for node in graph.node):
        node.input[:] = [_PINNED if each == name else each for each in node.input]
    real, mean, most, never, zero, given, added = (f"{_PINNED}/{step}" for step in range(7))
    nodes = [
        helper.make_node("Cast", [name], [real], to=onnx.TensorProto.FLOAT),
        helper.make_node("ReduceMean", [real], [mean]),
        _constant(most, np.array(np.inf, np.float32)),
        helper.make_node("Greater", [mean, most], [never]),
        helper.make_node("Cast", [never], [zero], to=onnx.TensorProto.FLOAT),
        _constant(given, values.astype(np.float32)),
        helper.make_node("Add", [given, zero], [added]),
        helper.make_node("Cast", [added], [_PINNED], to=helper.np_dtype_to_tensor_dtype(values.dtype)),
    ]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    return bytes(model.SerializeToString())


def with_outputs(path: Path, outputs: Mapping[str, Array]) -> bytes:
    """It has no layers, and gives these."""
    model = read_onnx(path)
    del model.graph.node[:], model.graph.value_info[:]
    for value in model.graph.output:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        model.graph.node.append(_constant(value.name, outputs[value.name].astype(dtype)))
    return bytes(model.SerializeToString())
