"""What a lower precision does to each product of an ONNX graph.

Each gets a copy that reads the same inputs, rounded. All is reduced inside the graph, so one run gives every figure.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from samesight.base.arrays import Array
from samesight.core.plan import Sensitivity
from samesight.core.sensitivity import SensitivitySums, for_errors
from samesight.onnx_tools.editing import append, is_float_product, layer_name, operand
from samesight.onnx_tools.files import read_onnx
from samesight.onnx_tools.half_precision import half_precision_nodes
from samesight.onnx_tools.precision import HALVES, normalised
from samesight.onnx_tools.quantising import largest_magnitudes, quantisable, rounded_weights, through_int8
from samesight.onnx_tools.sessions import cpu_session

_Probes = dict[tuple[ir.Node, str], list[ir.Value]]


def sensitivity_of(
    path: Path, precision: str, batches: Sequence[Mapping[str, Array]], threads: int, weight_bits: int = 8
) -> list[Sensitivity]:
    model = normalised(read_onnx(path), precision)
    graph = model.graph
    products = {node: layer_name(node) for node in graph if is_float_product(node)}
    if not products:
        return []
    ranges: dict[ir.Node, Array] = {}
    probes: _Probes = {}
    if precision == "int8":
        lowered = quantisable(graph)
        inputs = list(dict.fromkeys(operand(layer, 0) for layer in lowered))
        largest = dict(zip(inputs, largest_magnitudes(model, inputs, batches), strict=True))
        ranges = {layer: np.asarray(largest[operand(layer, 0)]) for layer in lowered}
        rounded = {
            layer: [through_int8(graph, operand(layer, 0), own), rounded_weights(graph, layer, weight_bits)]
            for layer, own in ranges.items()
        }
        batches = for_errors(batches)
    else:
        held = _held_in_half(half_precision_nodes(graph, HALVES[precision]))
        probes = {(layer, "largest"): [_largest(graph, x) for x in values] for layer, values in held.items()}
        rounded = {
            layer: [_through(graph, operand(layer, i), HALVES[precision]) for i in (0, 1)] for layer in held
        }
    for layer in products:
        values = (operand(layer, 0), operand(layer, 1), layer.outputs[0])
        probes[layer, "shapes"] = [append(graph, "Shape", [value]) for value in values]
        if layer in rounded:
            probes[layer, "energies"] = _energies(graph, layer, rounded[layer])
    tallies = _tallied(model, probes, batches, threads)
    return [
        tallies[layer].layer(name, ranges.get(layer), layer in rounded) for layer, name in products.items()
    ]


def _held_in_half(nodes: Sequence[ir.Node]) -> dict[ir.Node, list[ir.Value]]:
    """For each product, the values that are halved for its sake: its own, and those of the cheap layers after it."""
    held: dict[ir.Node, list[ir.Value]] = {}
    owners: dict[ir.Node, ir.Node] = {}
    position = {node: index for index, node in enumerate(nodes)}
    for node in nodes:
        if is_float_product(node):
            owners[node], held[node] = node, [operand(node, 0), operand(node, 1)]
        else:
            # A cheap layer is halved only if all that feeds it is, so keeping the nearest product is enough.
            sources = [owners[source] for source in node.predecessors() if source in owners]
            owners[node] = max(sources, key=position.__getitem__)
        held[owners[node]].append(node.outputs[0])
    return held


def _largest(graph: ir.Graph, value: ir.Value) -> ir.Value:
    return append(graph, "ReduceMax", [append(graph, "Abs", [value])], keepdims=0)


def _through(graph: ir.Graph, value: ir.Value, half: ir.DataType) -> ir.Value:
    return append(graph, "Cast", [append(graph, "Cast", [value], to=half.value)], to=ir.DataType.FLOAT.value)


def _energies(graph: ir.Graph, layer: ir.Node, rounded: Sequence[ir.Value]) -> list[ir.Value]:
    """Those of the error and of the output."""
    copy = append(graph, layer.op_type, [*rounded, *layer.inputs[2:]], **layer.attributes)
    error = append(graph, "Sub", [copy, layer.outputs[0]])
    return [append(graph, "ReduceSumSquare", [value], keepdims=0) for value in (error, layer.outputs[0])]


def _tallied(
    model: ir.Model, probes: _Probes, batches: Sequence[Mapping[str, Array]], threads: int
) -> dict[ir.Node, SensitivitySums]:
    model.graph.outputs[:] = [value for values in probes.values() for value in values]
    for step in (passes.RemoveUnusedNodesPass, passes.TopologicalSortPass, passes.NameFixPass):
        step()(model)
    session = cpu_session(ir.to_proto(model), threads)
    tallies = {layer: SensitivitySums() for layer, _ in probes}
    for batch in batches:
        results = iter(session.run(None, batch))
        for (layer, kind), values in probes.items():
            tally, found = tallies[layer], [next(results).tolist() for _ in values]
            if kind == "shapes":
                tally.arithmetic += _multiplications(layer, *found)
            elif kind == "largest":
                tally.holds(*found)
            else:
                tally.error += found[0]
                tally.energy += found[1]
    return tallies


def _multiplications(layer: ir.Node, first: list[int], second: list[int], output: list[int]) -> int:
    if layer.op_type in ("Conv", "ConvTranspose"):
        return math.prod(output if layer.op_type == "Conv" else first) * math.prod(second[1:])
    return math.prod(output) * first[0 if layer.attributes.get_int("transA") else -1]
