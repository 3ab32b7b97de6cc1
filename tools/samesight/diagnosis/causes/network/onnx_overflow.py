"""`fp16_overflow` in an ONNX file that a converter has put into half precision."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node

from samesight.base.arrays import Array
from samesight.core.findings import Cause
from samesight.diagnosis.causes.network.attempts import Attempt
from samesight.diagnosis.causes.network.inside import Inside
from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
from samesight.diagnosis.causes.network.overflow import LARGEST_FP16, MEASURED_IMAGES, overflow_cause
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.glimpses import glimpses

_HALF, _FLOAT = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
_WIDE = "/fp32"


def overflow_in_file(inside: Inside, port: OnnxEditor) -> list[Cause]:
    trials, nodes = inside.trials, port.model.graph.node
    halves = _in_half_precision(port.model) if port.graph.precision == "fp16" else set()
    if not halves:
        return []
    # A converter clamps a constant that does not fit, or lets it become infinite.
    own, exact = port.constants(), inside.reference.constants() if inside.reference else {}
    clamped = {
        name: exact[name]
        for name in own
        if name in halves
        and name in exact
        and exact[name].shape == own[name].shape
        and _largest(exact[name]) > LARGEST_FP16
    }
    plain = [
        place for place, node in enumerate(nodes) if not any(each.HasField("g") for each in node.attribute)
    ]
    tensors = [name for place in plain for name in nodes[place].output if name in halves and name not in own]
    names = [value.name for value in port.graph.inputs]
    feeds = [dict(zip(names, inputs, strict=True)) for inputs in trials.inputs(trials.keys[:MEASURED_IMAGES])]
    twin = _widened(port, halves, clamped, plain)
    seen = glimpses(twin, [name + _WIDE for name in tensors], feeds, trials.port.pipeline.target.threads)
    largest = {name: _largest(values) for name, values in clamped.items()}
    for name in tensors:
        largest[name] = _largest(np.array([each[name + _WIDE][1:3] for each in seen]))
    over = [name for name, value in largest.items() if value > LARGEST_FP16]
    if not over:
        return []
    # Other images reach a little further.
    near = {name for name, value in largest.items() if value > LARGEST_FP16 / 2}
    chosen = [place for place in plain if near.intersection((*nodes[place].input, *nodes[place].output))]

    def write(folder: Path) -> OnnxGraph:
        return port.saved(_widened(port, halves, clamped, chosen), folder)

    outcome = trials.shown(Attempt(trials.port, write))
    if outcome is None:
        return []
    listed = [port.nodes[place].name for place in chosen if nodes[place].op_type not in ("Cast", "Constant")]
    # The function of that name, unlike this method, leaves casts to fp16 between the nodes that it has blocked.
    call = f"OnnxModel(model).convert_float_to_float16(node_block_list={listed})"
    advice = f"Keep its nodes in fp32, with no cast between them. In onnxruntime.transformers that is {call}."
    # The node that computes it, or else the first that reads it.
    place = next(
        at
        for at in chosen
        if over[0] in nodes[at].input or (over[0] in nodes[at].output and over[0] not in own)
    )
    node = port.nodes[place]
    details = {"tensor": over[0], "node": node.name, "nodes": listed}
    return [
        overflow_cause(outcome, f"At {node.name} ({node.kind}), {over[0]}", largest[over[0]], advice, details)
    ]


def _largest(values: Array) -> float:
    """An infinity in fp32, as in an attention mask, is as well in any precision."""
    return float(np.abs(values[np.abs(values) < np.finfo(np.float32).max / 2]).max(initial=0))


def _in_half_precision(model: onnx.ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    return {value.name for value in values if value.type.tensor_type.elem_type == _HALF} | {
        tensor.name for tensor in graph.initializer if tensor.data_type == _HALF
    }


def _widened(
    port: OnnxEditor, halves: Collection[str], constants: Mapping[str, Array], places: Collection[int]
) -> onnx.ModelProto:
    """With those nodes in fp32. Each tensor that they touch gets a wide twin, which only they read."""
    model, places = port.copy(), set(places)
    graph, wide, nodes = model.graph, set(constants), []
    graph.initializer.extend(
        onnx.numpy_helper.from_array(values.astype(np.float32), name + _WIDE)
        for name, values in constants.items()
    )
    for place, node in enumerate(graph.node):
        if place not in places or wide.intersection(node.output):
            nodes.append(node)
            continue
        for name in dict.fromkeys(name for name in node.input if name in halves and name not in wide):
            nodes.append(make_node("Cast", [name], [name + _WIDE], to=_FLOAT))
            wide.add(name)
        narrow = [name for name in node.output if name in halves]
        for names in (node.input, node.output):
            names[:] = [name + _WIDE if name in halves else name for name in names]
        for each in node.attribute:
            if each.name in ("to", "dtype") and each.i == _HALF:
                each.i = _FLOAT
            elif each.t.data_type == _HALF:
                each.t.CopyFrom(
                    onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(each.t).astype(np.float32))
                )
        nodes.append(node)
        for name in narrow:
            ends = [value for value in graph.output if value.name == name]
            for value in ends:
                value.type.tensor_type.elem_type = _FLOAT
            nodes.append(make_node("Cast", [name + _WIDE], [name], to=_FLOAT if ends else _HALF))
        wide.update(narrow)
    graph.ClearField("value_info")
    graph.ClearField("node")
    graph.node.extend(nodes)
    model.ir_version = max(model.ir_version, 4)
    return model
