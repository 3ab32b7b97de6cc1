"""Putting an overflow into a trained graph, and reading what a tool made of it."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx import numpy_helper

from samesight.base.arrays import Array
from samesight.onnx_tools.editing import PRODUCTS, layer_name, operand
from samesight.onnx_tools.sensitivity import sensitivity_of
from samesight.onnx_tools.sessions import cpu_session

_FP16_MAX = float(np.finfo(np.float16).max)
_OVERSHOOT = 4


def overflowing(path: Path, image: Array) -> None:
    """Scale the middle one of the Conv, Relu, Conv chains up and down again, which changes nothing in fp32."""
    model = onnx.load(path)
    makers = {node.output[0]: node for node in model.graph.node}
    reads = [name for node in model.graph.node for name in node.input]
    chains = [
        (makers[relu.input[0]], node)
        for node in model.graph.node
        if node.op_type == "Conv"
        and (relu := makers.get(node.input[0]))
        and (relu.op_type, makers[relu.input[0]].op_type, reads.count(relu.output[0])) == ("Relu", "Conv", 1)
    ]
    first, second = chains[len(chains) // 2]
    probing = onnx.load(path)
    probing.graph.output.add(name=second.input[0])
    [values] = cpu_session(probing).run([second.input[0]], {model.graph.input[0].name: image})
    gain = 2.0 ** np.ceil(np.log2(_OVERSHOOT * _FP16_MAX / values.max()))
    gains = dict.fromkeys(first.input[1:], gain) | {second.input[1]: 1 / gain}
    for tensor in model.graph.initializer:
        if tensor.name in gains:
            scaled = numpy_helper.to_array(tensor) * np.float32(gains[tensor.name])
            tensor.CopyFrom(numpy_helper.from_array(scaled, tensor.name))
    onnx.save(model, path)


def stays_finite(path: Path, image: Array) -> bool:
    """Whether each value that the graph holds in fp16 fits it. On a CPU, ONNX Runtime may skip the rounding."""

    model = onnx.load(path)
    half = onnx.TensorProto.FLOAT16
    typed = onnx.shape_inference.infer_shapes(model).graph.value_info
    names = [value.name for value in typed if value.type.tensor_type.elem_type == half]
    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, half, None) for name in names)
    outputs = cpu_session(model).run(None, {model.graph.input[0].name: image})
    return all(np.isfinite(values).all() for values in outputs)


def copy_metadata(source: Path, path: Path) -> None:
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in onnx.load(source).metadata_props})
    onnx.save(model, path)


def fp32_share(original: Path, converted: Path, image: Array) -> float:
    """Of the original's arithmetic. The peers keep the names of its nodes."""
    graph = ir.load(original).graph
    typed = ir.from_proto(onnx.shape_inference.infer_shapes(onnx.load(converted))).graph
    lowered = {node.name for node in typed if node.op_type in PRODUCTS and _is_low(operand(node, 1))}
    names = {layer_name(node) for node in graph if node.name in lowered}
    layers = sensitivity_of(original, "fp16", [{str(graph.inputs[0].name): image}], 0)
    return sum(layer.arithmetic for layer in layers if layer.name not in names) / sum(
        layer.arithmetic for layer in layers
    )


def _is_low(value: ir.Value) -> bool:
    maker = value.producer()
    if maker and maker.op_type in ("Transpose", "Reshape"):
        return _is_low(operand(maker, 0))
    return value.dtype == ir.DataType.FLOAT16 or bool(maker and maker.op_type == "DequantizeLinear")
