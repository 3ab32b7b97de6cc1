"""The detectors' ONNX export with fixed shapes and plain operators.

TensorRT takes RoiAlign through a plugin, and TensorRT-RTX has neither NonMaxSuppression nor NonZero. This finds what
detectors/operators/onnx.py writes around them, and puts the loops of detector.onnxtxt in its place.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from samesight.plugin.onnx import append, constant, operand

_DOMAIN = "samesight"


def without_plugins(model: ir.Model, keeps_nms: bool = False) -> None:
    graph = model.graph
    for node in list(graph):
        if node.op_type == "NonMaxSuppression" and not keeps_nms:
            _replace_nms(graph, node)
        elif node.op_type == "Concat" and _source(node, 0).op_type == "RoiAlign":
            _replace_pooling(graph, node)
        elif node.op_type == "NonZero" and _source(node, 0).op_type == "Or":
            # It picks the rows that hold a detection, for the mask head. The others' masks are zeroed later anyway.
            every_row = operand(_source(_source(node, 0), 1), 0)
            node.outputs[0].replace_all_uses_with(
                append(graph, "Unsqueeze", [every_row, _integers(graph, 0)])
            )
    text = Path(__file__).with_suffix(".onnxtxt").read_text()
    for proto in onnx.parser.parse_model(text).functions:
        proto.opset_import[0].version = model.opset_imports[""]
        function = ir.serde.deserialize_function(proto)
        model.functions[function.identifier()] = function
    model.opset_imports[_DOMAIN] = 1
    InlinePass()(model)
    model.functions.clear()
    del model.opset_imports[_DOMAIN]
    # The lengths that followed from NonZero are others now.
    for value in (value for node in graph for value in node.outputs if not value.is_graph_output()):
        value.shape = None


def _source(node: ir.Node, index: int) -> ir.Node:
    """The node that makes an input, or one of no kind for a constant."""
    return operand(node, index).producer() or ir.node("", [])


def _reader(node: ir.Node, kind: str) -> ir.Node:
    [reader] = [each for each in node.successors() if each.op_type == kind]
    return reader


def _integers(graph: ir.Graph, *values: int) -> ir.Value:
    return constant(graph, np.array(values, np.int64), "integers")


def _replace_nms(graph: ir.Graph, nms: ir.Node) -> None:
    """Its limit for each group goes unused: the model next takes that many of all groups together."""
    scatter = _reader(_reader(nms, "Gather"), "ScatterND")
    inputs = [nms.inputs[0], operand(_source(nms, 1), 0), nms.inputs[3]]
    scatter.outputs[0].replace_all_uses_with(append(graph, f"{_DOMAIN}.Suppress", inputs))


def _replace_pooling(graph: ir.Graph, joined: ir.Node) -> None:
    pools = [_source(joined, index) for index in range(len(joined.inputs))]
    first, options = pools[0], pools[0].attributes
    levels = [operand(pool, 0) for pool in pools]
    # Features that were computed in half precision are gathered in it.
    if all(_source(pool, 0).op_type == "Cast" for pool in pools):
        levels = [operand(_source(pool, 0), 0) for pool in pools]
    boxes, images = (operand(_source(first, index), 0) for index in (1, 2))
    level_of_each = operand(_source(_source(_source(_source(first, 1), 1), 0), 0), 0)
    tables = [append(graph, f"{_DOMAIN}.Pixels", [level]) for level in levels]
    shapes = [
        append(graph, "Unsqueeze", [append(graph, "Shape", [level]), _integers(graph, 0)]) for level in levels
    ]
    aligned = options.get_string("coordinate_transformation_mode") != "output_half_pixel"
    numbers = {
        "scales": [pool.attributes.get_float("spatial_scale") for pool in pools],
        "bins": range(options.get_int("output_height", 1)),
        "offset": 0.5 if aligned else 0,
        "least_side": -np.inf if aligned else 1,
        "sampling_ratio": options.get_int("sampling_ratio", 0),
    }
    inputs = [append(graph, "Concat", parts, axis=0) for parts in (tables, shapes)]
    inputs += [
        boxes,
        images,
        level_of_each,
        *(constant(graph, np.array(x, np.float32), name) for name, x in numbers.items()),
    ]
    _reader(joined, "Gather").outputs[0].replace_all_uses_with(append(graph, f"{_DOMAIN}.Pool", inputs))
