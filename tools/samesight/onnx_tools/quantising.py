"""int8 in the form that every ONNX runtime takes, TensorRT too:

Symmetric Q/DQ pairs before each product, with a scale for each channel of weights.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.plan import Plan
from samesight.onnx_tools.editing import append, constant, is_float_product, known, layer_name, operand
from samesight.onnx_tools.sessions import cpu_session

_HIGHEST_CODE = 127
_LEAST_RANGE = 1e-8


def quantisable(graph: ir.Graph) -> list[ir.Node]:
    layers = [node for node in graph if is_float_product(node) and known(node.inputs[1]) is not None]
    if not layers:
        raise SamesightError(
            "it has no convolution or matrix product with float32 weights to quantise. Use fp32."
        )
    return layers


def quantise(
    model: ir.Model, batches: Sequence[Mapping[str, Array]], plan: Plan | None = None, weight_bits: int = 8
) -> None:
    """A plan says which layers stay in fp32, and has the ranges of the others."""
    graph, layers = model.graph, quantisable(model.graph)
    if plan:
        plan.check_layers(map(layer_name, layers))
        layers = [layer for layer in layers if plan.layers[layer_name(layer)] == "int8"]
        ranges = {operand(layer, 0): plan.ranges_of(layer_name(layer), ()) for layer in layers}
    else:
        activations = list(dict.fromkeys(operand(layer, 0) for layer in layers))
        ranges = dict(zip(activations, largest_magnitudes(model, activations, batches), strict=True))
    for value, largest in ranges.items():
        # With its shortcut quantised too, a residual block stays in int8.
        readers = [
            (node, index)
            for node, index in value.uses()
            if (node in layers and index == 0) or _is_residual(node, layers)
        ]
        rounded = through_int8(graph, value, np.array(largest))
        for reader, index in readers:
            reader.replace_input_with(index, rounded)
    for layer in layers:
        layer.replace_input_with(1, rounded_weights(graph, layer, weight_bits))


def rounded_weights(graph: ir.Graph, layer: ir.Node, bits: int) -> ir.Value:
    weights = operand(layer, 1)
    values = np.asarray(known(weights))
    unused_range = _HIGHEST_CODE / (2 ** (bits - 1) - 1)
    if layer.op_type == "MatMul" and values.ndim != 2:
        # A vector has no channels, and ONNX Runtime's kernels take a scale for each only of one matrix.
        return through_int8(graph, weights, np.abs(values).max() * unused_range)
    axis = _output_axis(layer, values.ndim)
    largest = np.abs(np.moveaxis(values, axis, 0)).reshape(values.shape[axis], -1).max(axis=1)
    return through_int8(graph, weights, largest * unused_range, axis=axis)


def _is_residual(node: ir.Node, layers: Sequence[ir.Node]) -> bool:
    return node.op_type == "Add" and any(
        other.op_type == "Conv" and other in layers for other in node.predecessors()
    )


def _output_axis(layer: ir.Node, rank: int) -> int:
    if layer.op_type == "Gemm":
        return 0 if layer.attributes.get_int("transB") else 1
    return {"Conv": 0, "ConvTranspose": 1}.get(layer.op_type, rank - 1)


def through_int8(graph: ir.Graph, value: ir.Value, largest: Array, **axis: int) -> ir.Value:
    scales = np.asarray(np.maximum(largest, _LEAST_RANGE) / _HIGHEST_CODE, np.float32)
    scale = constant(graph, scales, f"{value.name}_scale")
    zero = constant(graph, np.zeros(scales.shape, np.int8), f"{value.name}_zero")
    codes = append(graph, "QuantizeLinear", [value, scale, zero], **axis)
    return append(graph, "DequantizeLinear", [codes, scale, zero], **axis)


def largest_magnitudes(
    model: ir.Model, values: Sequence[ir.Value], batches: Sequence[Mapping[str, Array]]
) -> Array:
    """Each is reduced inside the graph, so a run holds no more than one without them."""
    probing = ir.to_proto(model)
    names = [f"{value.name}/largest" for value in values]
    for value, name in zip(values, names, strict=True):
        probing.graph.node.append(onnx.helper.make_node("Abs", [str(value.name)], [f"{name}/all"]))
        probing.graph.node.append(onnx.helper.make_node("ReduceMax", [f"{name}/all"], [name], keepdims=0))
        probing.graph.output.add(name=name)
    session = cpu_session(probing)
    lengths = {value.name: value.shape[0] for value in model.graph.inputs if value.shape}
    fixed = {name: length for name, length in lengths.items() if isinstance(length, int)}
    largest = np.zeros(len(names))
    for batch in batches:
        # Copies fill a short batch, and change no extreme.
        whole = {
            name: x.take(range(fixed[name]), 0, mode="wrap") if name in fixed else x
            for name, x in batch.items()
        }
        largest = np.maximum(largest, session.run(names, whole))
    if not np.isfinite(largest).all():
        culprit = values[int(np.isfinite(largest).argmin())].name
        raise SamesightError(
            f"{culprit} is not finite on the calibration images. Check them and their preprocessing."
        )
    return largest
