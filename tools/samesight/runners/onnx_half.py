"""An fp32 ONNX model in fp16, with its inputs and outputs as they were."""

from pathlib import Path

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxscript import ir

from samesight.base.quiet import quiet

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def in_fp16(path: Path) -> bytes:
    proto = onnx.load(path)
    # ONNX Runtime's converter puts a branch's casts outside it, and fp16 cannot hold the boxes of a detector's own NMS.
    if any(
        node.op_type == "NonMaxSuppression" or any(entry.type == entry.GRAPH for entry in node.attribute)
        for node in proto.graph.node
    ):
        model = ir.serde.deserialize_model(proto)
        _halve_products(model.graph)
    else:
        with quiet():
            model = ir.serde.deserialize_model(convert_float_to_float16(proto, keep_io_types=True))
    model.graph.sort()
    return bytes(ir.serde.serialize_model(model).SerializeToString())


def _halve_products(graph: ir.Graph) -> None:
    """As torch's autocast does, for the layers with fp32 weights."""

    def cast(value: ir.Value, to: ir.DataType) -> ir.Value:
        node = ir.node("Cast", [value], {"to": to.value})
        graph.append(node)
        return node.outputs[0]

    for node in [node for node in graph if node.op_type in _PRODUCTS]:
        inputs = [value for value in node.inputs if value is not None]
        if inputs[1].dtype == ir.DataType.FLOAT:
            half = ir.node(
                node.op_type, [cast(value, ir.DataType.FLOAT16) for value in inputs], node.attributes
            )
            graph.append(half)
            back = ir.node("Cast", half.outputs, {"to": ir.DataType.FLOAT.value})
            ir.convenience.replace_nodes_and_values(graph, node, [node], [back], node.outputs, back.outputs)
