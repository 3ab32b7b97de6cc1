"""`int8_saturation`: an x86 processor without VNNI adds pairs of products of uint8 and int8 in 16 bits.

With unsigned weights the runtimes take other kernels, which cannot saturate. The values stay the very same.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.core.findings import Cause
from samesight.core.words import count_of
from samesight.diagnosis.causes.network.attempts import Attempt, Trials
from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
from samesight.diagnosis.causes.network.onnx_simulation import OnnxSimulation
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.editing import PRODUCTS
from samesight.onnx_tools.files import constants_of

# Two products of 255 and this still fit.
_LARGEST_SAFE_CODE = 64
# Plain rounding is left, which may be as large.
_MOST_LEFT = 0.5
# Where an operator on integers has its weights, and their zero point.
_PLACES = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3, 5)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (1, 3)),
}


class _Weights(NamedTuple):
    layer: str
    signed: Mapping[tuple[int, int], Array]
    """Their codes and zero points, by the places of the node that reads each and of its input."""


def saturation(trials: Trials, port: OnnxEditor) -> list[Cause]:
    wide = list(_wide_weights(port.model))
    if not wide:
        return []
    outcome = trials.shown(Attempt(trials.port, partial(_unsigned, port, wide)), most_left=_MOST_LEFT)
    if outcome is None:
        return []
    names = [weights.layer for weights in wide]
    advice = OnnxSimulation(port.model, port.graph, None, port.is_made).how_to_narrow_weights()
    text = (
        f"The 8-bit weights of {count_of(len(names), 'layer')}, from {names[0]} on, saturate the 16-bit sums of "
        f"{trials.port.pipeline.target.runner} on this processor, which has no VNNI. {advice}"
    )
    outcome = outcome._replace(given="With the same weights as uint8, which cannot saturate")
    return [outcome.cause("int8_saturation", text, {"node": names[0], "nodes": names})]


def _wide_weights(model: onnx.ModelProto) -> Iterator[_Weights]:
    nodes, constants = model.graph.node, constants_of(model)
    makers = {node.output[0]: place for place, node in enumerate(nodes)}

    def maker(name: str, kind: str) -> int | None:
        return makers[name] if name in makers and nodes[makers[name]].op_type == kind else None

    def read(place: int, index: int) -> Array | None:
        return constants.get("".join(nodes[place].input[index : index + 1]))

    for place, node in enumerate(nodes):
        if node.op_type in _PLACES:
            reader, (at, zero_at) = place, _PLACES[node.op_type]
        elif node.op_type in PRODUCTS and (found := maker(node.input[1], "DequantizeLinear")) is not None:
            reader, at, zero_at = found, 0, 2
        else:
            continue
        codes, zero = read(reader, at), read(reader, zero_at)
        if codes is not None:
            if zero is None:
                # That of a DequantizeLinear must have the shape of its scale.
                scales = None if node.op_type in _PLACES else read(reader, 1)
                zero = np.zeros(() if scales is None else scales.shape, codes.dtype)
            signed, largest = {(reader, at): codes}, np.abs(codes, dtype=float).max(initial=0)
        elif (rounder := maker(nodes[reader].input[at], "QuantizeLinear")) is not None and zero is not None:
            values, scales = read(rounder, 0), read(rounder, 1)
            if values is None or scales is None:
                continue
            signed, largest = {(rounder, 2): zero}, _largest_code(nodes[rounder], values, scales)
        else:
            continue
        if zero.dtype == np.int8 and largest > _LARGEST_SAFE_CODE:
            name = (node.name or node.output[0]).removesuffix("_quant")
            yield _Weights(name, signed | {(reader, zero_at): zero})


def _largest_code(node: onnx.NodeProto, values: Array, scales: Array) -> float:
    axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
    return float(
        np.abs((np.moveaxis(values, axis, -1) if scales.size > 1 else values) / scales).max().round()
    )


def _unsigned(port: OnnxEditor, wide: Sequence[_Weights], folder: Path) -> OnnxGraph:
    model = port.copy()
    for (place, index), values in {key: x for each in wide for key, x in each.signed.items()}.items():
        name, inputs = f"unsigned/{place}/{index}", model.graph.node[place].input
        moved = np.asarray(values.astype(np.int16) + 128, np.uint8)
        model.graph.initializer.append(onnx.numpy_helper.from_array(moved, name))
        inputs.extend([""] * (index + 1 - len(inputs)))
        inputs[index] = name
    # The types that it states for the codes are no longer true.
    del model.graph.value_info[:]
    model.ir_version = max(model.ir_version, 4)
    return replace(port.saved(model, folder), precision="int8")
