"""Any of the three formats as an ONNX model with the outputs that were asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir

from samesight import SamesightError
from samesight.plugin.onnx import Cutter, read_onnx
from trt.importing.names import unknown_name
from trt.nodes import Node

CAFFE_SUFFIXES = (".prototxt", ".pbtxt")


def read_model(
    path: Path, weights: Path | None, inputs: Sequence[Node], outputs: Sequence[str]
) -> onnx.ModelProto:
    suffix = path.suffix.lower()
    if suffix in CAFFE_SUFFIXES:
        from trt.caffe.importer import import_caffe

        return import_caffe(path, weights, _whole_shapes(inputs), outputs or None)
    if suffix == ".caffemodel":
        raise SamesightError(
            f"{path} holds weights. Name its .prototxt as the graph, and this file as the weights."
        )
    if suffix not in (".onnx", ".uff"):
        raise SamesightError(f"{path} is not a model. Name an .onnx, .prototxt, .uff or .engine file.")
    if weights:
        raise SamesightError(f"{path} holds its own weights. Leave out the weights.")
    return _read_uff(path, inputs, outputs) if suffix == ".uff" else _with_outputs(read_onnx(path), outputs)


def _with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    if not names or list(names) == [value.name for value in model.graph.output]:
        return model
    cutter = Cutter(model)
    for name in names:
        if name not in cutter.makers:
            raise unknown_name("output", name, cutter.makers)
    return cutter.subgraph(names)


def _whole_shapes(inputs: Sequence[Node]) -> dict[str, list[int]]:
    """Caffe's and UFF's graphs have one size. Three axes are an image's, as they were to TensorRT's parsers."""
    shapes = {
        node.name: [*([1] if len(node.shape) == 3 else []), *node.shape] for node in inputs if node.shape
    }
    for name, shape in shapes.items():
        if None in shape[1:]:
            raise SamesightError(
                f"the input {name} of a Caffe or UFF model has one size. Give all of its lengths."
            )
    return {name: [length or 1 for length in shape] for name, shape in shapes.items()}


def _read_uff(path: Path, inputs: Sequence[Node], outputs: Sequence[str]) -> onnx.ModelProto:
    """An input that is given with its channels first is transposed, as TensorRT's parser did by default."""
    from trt.uff.importer import import_uff

    shapes = _whole_shapes(inputs)
    turned = {
        name
        for name, shape in shapes.items()
        if len(shape) == 4 and shape[1] in (1, 3) and shape[3] not in (1, 3)
    }
    if turned:
        try:
            own = import_uff(path, None, outputs or None).graph.input
            turned -= {value.name for value in own if value.type.tensor_type.shape.dim[1].dim_value in (1, 3)}
        except SamesightError:
            # It needs the shapes, and so declares no order. TensorFlow's is the channels last.
            pass
    for name in turned:
        shapes[name] = [shapes[name][axis] for axis in (0, 2, 3, 1)]
    model = import_uff(path, shapes, outputs or None)
    if not turned:
        return model
    editable = ir.from_proto(model)
    for value in [value for value in editable.graph.inputs if value.name in turned]:
        readers = list(value.uses())
        transpose = ir.node("Transpose", [value], {"perm": [0, 2, 3, 1]})
        editable.graph.insert_before(editable.graph[0], transpose)
        for reader, index in readers:
            reader.replace_input_with(index, transpose.outputs[0])
        assert value.shape is not None
        value.shape = ir.Shape([value.shape[axis] for axis in (0, 3, 1, 2)])
    return ir.to_proto(editable)


def nodes_of(model: onnx.ModelProto) -> tuple[list[Node], list[Node]]:
    """Its inputs and its outputs."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [_node(value) for value in model.graph.input if value.name not in constants]
    if not inputs or any(node.dtype is None for node in inputs):
        raise SamesightError(
            "it has no input, or one that is not a tensor. Export it with tensors for inputs."
        )
    return inputs, [_node(value) for value in model.graph.output]


def _node(value: Any) -> Node:
    tensor = value.type.tensor_type
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    return Node(value.name, shape if tensor.HasField("shape") else None, dtype)
