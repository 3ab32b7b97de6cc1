"""What the integer kernels need, and ai-edge-quantizer does not see to."""

import copy
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.conversion.coral import code_of, operator_names, packed, unpacked
from samesight.plugin import Array

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_BIAS_TYPES = {schema.TensorType.INT32: np.int32, schema.TensorType.INT64: np.int64}
# The other half of an int32 is left for the sum of the products.
_LARGEST_BIAS = 2**30


def with_biases_that_fit(source: bytes, quantised: bytes) -> bytes:
    """A bias has the steps of its input times those of its weights, so it is clipped where those are almost zero.

    Such a channel's weights get coarser steps, and its bias is rounded anew from the float `source`.
    """
    exact, model = unpacked(source), unpacked(quantised)
    biases = {name: _values(exact, layer.inputs[2], np.float32) for name, layer in _layers(exact).items()}
    tensors = model.subgraphs[0].tensors
    for name, layer in _layers(model).items():
        given, weights, bias = (tensors[index] for index in layer.inputs[:3])
        if name not in biases or bias.type not in _BIAS_TYPES or weights.type != schema.TensorType.INT8:
            continue
        real, step = biases[name].astype(float), float(given.quantization.scale[0])
        scales = np.asarray(weights.quantization.scale, float)
        least = np.abs(real) / step / _LARGEST_BIAS
        wider = np.maximum(scales, least if scales.size > 1 else least.max()).astype(np.float32)
        if (wider == scales).all():
            continue
        along = [
            -1 if axis == weights.quantization.quantizedDimension else 1 for axis in range(len(weights.shape))
        ]
        codes = _values(model, layer.inputs[1], np.int8) * (scales / wider).reshape(along)
        steps = step * wider.astype(float)
        _replace(model, layer, 1, codes.round().astype(np.int8), wider)
        _replace(model, layer, 2, (real / steps).round().astype(_BIAS_TYPES[bias.type]), steps)
    return packed(model)


def without_hard_swish(content: bytes) -> bytes:
    """A float model with x * relu6(x + 3) / 6 in its place, since it has no 16-bit form and those steps have."""
    model = unpacked(content)
    graph, operators = model.subgraphs[0], []
    add, times = (code_of(model, x) for x in (schema.BuiltinOperator.ADD, schema.BuiltinOperator.MUL))
    for name, operator in zip(operator_names(model), graph.operators, strict=True):
        if name != "HARD_SWISH":
            operators.append(operator)
            continue
        [x], [y] = operator.inputs, operator.outputs
        gate, gated = (_added(model, graph.tensors[y], role) for role in (b"/gate", b"/gated"))
        three, sixth = (_added(model, graph.tensors[y], *each) for each in ((b"/3", 3), (b"/sixth", 1 / 6)))
        clipping = schema.BuiltinOptions.AddOptions, schema.AddOptionsT(schema.ActivationFunctionType.RELU6)
        plain = schema.BuiltinOptions.MulOptions, schema.MulOptionsT()
        operators += [
            schema.OperatorT(add, [x, three], [gate], *clipping),
            schema.OperatorT(times, [x, gate], [gated], *plain),
            schema.OperatorT(times, [gated, sixth], [y], *plain),
        ]
    graph.operators = operators
    return packed(model)


def _layers(model: Any) -> dict[bytes, Any]:
    """Those that have weights and a bias of their own, by the names of their outputs."""
    graph = model.subgraphs[0]
    return {
        graph.tensors[operator.outputs[0]].name: operator
        for name, operator in zip(operator_names(model), graph.operators, strict=True)
        if name in _LAYERS
        and len(operator.inputs) > 2
        and all(
            x >= 0 and model.buffers[graph.tensors[x].buffer].data is not None for x in operator.inputs[1:3]
        )
    }


def _values(model: Any, index: int, dtype: Any) -> Array:
    tensor = model.subgraphs[0].tensors[index]
    return np.frombuffer(bytes(model.buffers[tensor.buffer].data), dtype).reshape(tensor.shape)


def _replace(model: Any, layer: Any, place: int, values: Array, scales: Array) -> None:
    """A constant that other layers share, or whose buffer they share, stays as it is for them."""
    graph, index = model.subgraphs[0], layer.inputs[place]
    readers = [graph.tensors[x].buffer for operator in graph.operators for x in operator.inputs if x >= 0]
    if readers.count(graph.tensors[index].buffer) > 1:
        index = _added(model, graph.tensors[index], b"/%d" % len(graph.tensors))
        layer.inputs = [*layer.inputs[:place], index, *layer.inputs[place + 1 :]]
    tensor = graph.tensors[index]
    model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), np.uint8)
    tensor.quantization.scale = scales.astype(np.float32)


def _added(model: Any, like: Any, suffix: bytes, value: float | None = None) -> int:
    """The index of a new tensor, or with a value of a new constant."""
    tensor, tensors = copy.deepcopy(like), model.subgraphs[0].tensors
    tensor.name, tensor.buffer = like.name + suffix, len(model.buffers)
    model.buffers.append(schema.BufferT(None if value is None else np.array([value], "f").view(np.uint8)))
    if value is not None:
        tensor.shape, tensor.shapeSignature = [1], None
    tensors.append(tensor)
    return len(tensors) - 1
