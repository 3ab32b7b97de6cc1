"""A model in a precision, with only what TensorRT can build."""

import json

import onnx
import onnx_ir as ir

from samesight.plugin.onnx import DETECTOR_CONFIG, Recipe, append, halve_attention, in_precision, operand
from trt.graphs.detector import without_plugins

# For each image. TensorRT 10.3 limits a tensor to 2**31 values, and LVIS's 1,203 classes would take over half of that.
_MOST_PAIRS_IN_A_LOOP = 2**27


def for_tensorrt(model: onnx.ModelProto, recipe: Recipe, has_nms: bool = False) -> onnx.ModelProto:
    """has_nms: the library takes NonMaxSuppression, as TensorRT-RTX does not."""
    stored = {entry.key: entry.value for entry in model.metadata_props}.get(DETECTOR_CONFIG)
    # A plan, or a model's own Q/DQ nodes, name every layer that leaves fp32.
    is_decided = recipe.plan or any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    is_calibrated = recipe.precision == "int8" and bool(recipe.calibration) and not is_decided

    def lower(editable: ir.Model) -> None:
        if is_calibrated:
            # TensorRT has no fused attention in fp32, and in int8 only for small heads and 512 tokens.
            halve_attention(editable, recipe.calibration)
        if stored:
            config = json.loads(stored)
            pairs = config["num_classes"] * config["rpn_post_nms_top_k"] ** 2
            without_plugins(editable, keeps_nms=has_nms and pairs > _MOST_PAIRS_IN_A_LOOP)
        _widen_transposed_convolutions(editable.graph)

    return in_precision(
        model, recipe, lower if stored or is_calibrated or recipe.precision == "bf16" else None
    )


def _widen_transposed_convolutions(graph: ir.Graph) -> None:
    """TensorRT has no kernel for them in bf16."""
    for node in list(graph):
        result = node.outputs[0]
        if node.op_type == "ConvTranspose" and result.dtype == ir.DataType.BFLOAT16:
            for index in (index for index, value in enumerate(node.inputs) if value is not None):
                node.replace_input_with(
                    index, append(graph, "Cast", [operand(node, index)], to=ir.DataType.FLOAT.value)
                )
            readers, narrow = (
                list(result.uses()),
                append(graph, "Cast", [result], to=ir.DataType.BFLOAT16.value),
            )
            result.type = ir.TensorType(ir.DataType.FLOAT)
            for reader, index in readers:
                reader.replace_input_with(index, narrow)
