"""Reading an ONNX file, what it says about itself, and making it fit to ship."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.base.limits import MAX_MESSAGE_BYTES, check_model_sizes

_QUANTISING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# What torch's exporter and onnxscript attach: stack traces with source lines and paths, and the traced program.
_TRACE_KEYS = ("pkg.torch", "pkg.onnxscript")


def read_onnx(path: Path, with_weights: bool = True) -> onnx.ModelProto:
    """Without weights, those in external files stay there."""
    with explained(f"cannot read {path} as ONNX", "Check the path, or export the model again."):
        check_model_sizes(path)
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not model.graph.output:
            raise ValueError("it holds no graph")
        for file in external_files(path, model):
            if not os.path.exists(file):  # noqa: PTH110 (pathlib raises for a name that is too long)
                raise SamesightError(
                    f"{path} keeps its weights in {file.name}, which is not beside it. Copy both."
                )
        if with_weights:
            if sum(map(int, _external(model, "length"))) > MAX_MESSAGE_BYTES:
                raise ValueError("its weights are over the limit of 2 GB")
            onnx.load_external_data_for_model(model, str(path.parent))
    return model


def external_files(path: Path, model: onnx.ModelProto) -> list[Path]:
    return [path.parent / location for location in sorted(set(_external(model, "location")))]


def _external(model: onnx.ModelProto, key: str) -> Iterator[str]:
    for graph in graphs_in(model.graph):
        constants = (entry.t for node in graph.node for entry in node.attribute)
        for tensor in (*graph.initializer, *constants):
            yield from (entry.value for entry in tensor.external_data if entry.key == key)


def graphs_in(graph: Any) -> Iterator[Any]:
    """A graph or a function, and the branches and loops inside it."""
    yield graph
    for entry in (entry for node in graph.node for entry in node.attribute if entry.HasField("g")):
        yield from graphs_in(entry.g)


def inputs_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Old files list their weights as inputs too."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in weights]


def constants_of(model: onnx.ModelProto) -> dict[str, Array]:
    """Its weights, and the tensors of its Constant nodes."""
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = (node for node in model.graph.node if node.op_type == "Constant")
    tensors |= {node.output[0]: each.t for node in nodes for each in node.attribute if each.name == "value"}
    return {name: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def shape_of(value: onnx.ValueInfoProto) -> tuple[int | None, ...]:
    return tuple(axis.dim_value if axis.dim_value > 0 else None for axis in value.type.tensor_type.shape.dim)


def stored_precision(model: onnx.ModelProto) -> str:
    if any(node.op_type in _QUANTISING for node in model.graph.node) or _has_int8_weights(model.graph):
        return "int8"
    types = {tensor.data_type for tensor in model.graph.initializer}
    types |= {value.type.tensor_type.elem_type for value in (*model.graph.input, *model.graph.output)}
    types |= {
        entry.i
        for node in model.graph.node
        if node.op_type == "Cast"
        for entry in node.attribute
        if entry.name == "to"
    }
    if onnx.TensorProto.BFLOAT16 in types:
        return "bf16"
    return "fp16" if onnx.TensorProto.FLOAT16 in types else "fp32"


def _has_int8_weights(graph: onnx.GraphProto) -> bool:
    """Codes that are cast, scaled, and then multiplied with. Other small integers are indices or masks."""
    codes = {tensor.name for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    for node in graph.node:
        if node.op_type in ("Cast", "Mul") and not codes.isdisjoint(node.input[:1]):
            codes.update(node.output)
        elif node.op_type in _PRODUCTS and not codes.isdisjoint(node.input[1:2]):
            return True
    return False


def strip_traces(model: onnx.ModelProto) -> None:
    """Removes what exporters record of the user's source code. Older ones put it in the nodes' doc strings."""
    for graph in (inner for outer in (model.graph, *model.functions) for inner in graphs_in(outer)):
        values = (graph.input, graph.output, graph.initializer) if isinstance(graph, onnx.GraphProto) else ()
        for holder in (graph, *graph.node, *graph.value_info, *(value for own in values for value in own)):
            holder.ClearField("doc_string")
            kept = [entry for entry in holder.metadata_props if not entry.key.startswith(_TRACE_KEYS)]
            del holder.metadata_props[:]
            holder.metadata_props.extend(kept)
