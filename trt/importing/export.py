"""Writes finished values out as an ONNX model."""

from collections import Counter
from collections.abc import Mapping

import onnx
from onnx import helper, numpy_helper

from samesight import SamesightError
from samesight.plugin import explained
from samesight.plugin.system import limits
from trt.importing.folding import fold_channel_scales
from trt.importing.values import BATCH, Shape, Value, in_dependency_order

_OPSET = 17
_IR_VERSION = 8


def to_onnx(title: str, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> onnx.ModelProto:
    for name in inputs.keys() & outputs.keys():
        raise SamesightError(f"{name!r} is both an input and an output. Name another output.")
    fold_channel_scales(list(outputs.values()))
    names = {value: name for name, value in inputs.items()}
    for name, value in outputs.items():
        if value in names or value.array is not None:
            value = Value(value.shape, "Identity", (value,))
        names[value] = name
    values = in_dependency_order(list(names), lambda value: value.inputs)
    _name_the_rest(values, names)
    arrays = {names[value]: value.array for value in values if value.array is not None}
    if sum(array.nbytes for array in arrays.values()) > limits.MAX_MESSAGE_BYTES:
        raise SamesightError("its weights are over ONNX's limit of 2 GB. Name an earlier output.")

    graph = helper.make_graph(
        [_node(value, names) for value in values if value.operator],
        title or "model",
        [_declaration(name, value.shape) for name, value in inputs.items()],
        [_declaration(name, value.shape) for name, value in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in arrays.items() if array.dtype.kind != "f"],
    )
    model = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
        producer_name="samesight",
    )
    weights = {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
    _check(model, {name: array.shape for name, array in weights.items()})
    for name, array in weights.items():
        model.graph.initializer.add(
            name=name, data_type=onnx.TensorProto.FLOAT, dims=array.shape, raw_data=array.tobytes()
        )
    return model


def _name_the_rest(values: list[Value], names: dict[Value, str]) -> None:
    """After the layer that each belongs to, for the sake of profiles and viewers."""
    taken = set(names.values())
    tries: Counter[str] = Counter()
    owners: dict[Value, str] = {}
    for value in reversed(values):
        owner = value.label or owners.get(value) or names[value]
        owners.update(dict.fromkeys(value.inputs, owner))
        stem = name = value.label or f"{owner}/{value.operator or 'constant'}"
        if value not in names:
            while name in taken:
                tries[stem] += 1
                name = f"{stem}_{tries[stem]}"
            names[value] = name
            taken.add(name)


def _node(value: Value, names: Mapping[Value, str]) -> onnx.NodeProto:
    name = names[value]
    results = [f"{name}:values", name] if value.operator == "TopK" else [name]
    sources = [names[source] for source in value.inputs]
    if value.operator == "Loop":
        # It carries one tensor. Its other inputs are what the body reads from outside, by name.
        body = value.attributes["body"](name, *sources[3:])
        return helper.make_node("Loop", sources[:3], results, name, body=body)
    return helper.make_node(value.operator, sources, results, name, **value.attributes)


def _declaration(name: str, shape: Shape) -> onnx.ValueInfoProto:
    sizes = ["batch" if size == BATCH else size for size in shape]
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sizes)


def _check(model: onnx.ModelProto, weight_shapes: Mapping[str, Shape]) -> None:
    """With the weights as inputs, because the checker copies the model several times."""
    outline = onnx.ModelProto()
    outline.CopyFrom(model)
    outline.graph.input.extend(_declaration(name, shape) for name, shape in weight_shapes.items())
    with explained("its graph is not consistent", "Check the file and the input's shape."):
        onnx.checker.check_model(outline, full_check=True)
