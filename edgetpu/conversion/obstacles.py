"""What Coral's compiler, which dates from 2021, would refuse or leave on the CPU."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.conversion.coral import operator_names, unpacked
from edgetpu.models.structure import counted

# Those that Coral's documentation lists, and BATCH_MATMUL, which published logs of the last compiler show as mapped.
_MAPPED = """
    ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED
    L2_NORMALIZATION LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL PACK PAD PRELU QUANTIZE REDUCE_MAX REDUCE_MIN RELU
    RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SOFTMAX SPACE_TO_DEPTH SPLIT
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM
"""
# It refuses a whole model for an operator at a later version. These are the last that tflite-runtime 2.7 opens, which
# is a few months younger and also has QUANTIZE 3. Any other operator has only its first.
_NEWEST_VERSIONS = {
    2: """ARG_MAX ARG_MIN CAST DEPTH_TO_SPACE DIV FAKE_QUANT FLOOR_DIV GREATER GREATER_EQUAL L2_NORMALIZATION
        LEAKY_RELU LESS LESS_EQUAL LOG_SOFTMAX MIRROR_PAD QUANTIZE REDUCE_PROD RSQRT SELECT SPACE_TO_DEPTH SPLIT_V
        SQUARED_DIFFERENCE SQUEEZE SUM TILE TOPK_V2""",
    3: """AVERAGE_POOL_2D BATCH_TO_SPACE_ND BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN BROADCAST_TO
        CONCATENATION EMBEDDING_LOOKUP EQUAL FILL GATHER_ND LOGISTIC MAX_POOL_2D MEAN NOT_EQUAL PACK REDUCE_MAX
        REDUCE_MIN RELU RELU6 REVERSE_V2 RNN SOFTMAX SPACE_TO_BATCH_ND SPARSE_TO_DENSE TANH TRANSPOSE_CONV
        UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN""",
    4: """ABS ADD BATCH_MATMUL LSTM MAXIMUM MINIMUM PAD PADV2 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SPLIT SVDF
        UNPACK""",
    5: "CONV_2D DEQUANTIZE GATHER MUL SLICE SUB TRANSPOSE",
    6: "DEPTHWISE_CONV_2D STRIDED_SLICE",
    9: "FULLY_CONNECTED",
}
_NEWEST_VERSION = {name: version for version, names in _NEWEST_VERSIONS.items() for name in names.split()}
_BYTES = (schema.TensorType.INT8, schema.TensorType.UINT8)
_MAPPED_AXES = 3
_LONGEST_SOFTMAX = 16_000


def obstacles(content: bytes) -> list[str]:
    """As sentences. The compiler has further limits of size, which Coral does not publish."""
    model = unpacked(content)
    names = operator_names(model)
    too_new, left = [], []
    for name, operator in zip(names, model.subgraphs[0].operators, strict=True):
        code = model.operatorCodes[operator.opcodeIndex]
        if (
            code.version > _NEWEST_VERSION.get(name, 1)
            or code.builtinCode > schema.BuiltinOperator.HASHTABLE_SIZE
        ):
            too_new.append(name)
        if name not in _MAPPED.split():
            left.append(name)
        elif reason := _unmapped_form(model, name, operator):
            left.append(f"{name} {reason}")
    notes = [f"Coral's compiler is too old for {counted(too_new)}. Replace those layers."] if too_new else []
    if left:
        notes.append(
            f"The Edge TPU does not run {counted(left)}. "
            f"From the first of them on, of {len(names)} operators, the model stays on the CPU."
        )
    return notes


def _unmapped_form(model: Any, name: str, operator: Any) -> str | None:
    tensors = model.subgraphs[0].tensors
    used = (tensors[index] for index in (*operator.inputs, *operator.outputs) if index >= 0)
    computed = [each for each in used if model.buffers[each.buffer].data is None and not each.isVariable]
    shapes = [() if each.shape is None else tuple(each.shape) for each in computed]
    if any(each.type not in _BYTES for each in computed):
        return "of other than 8 bits"
    if any(length > 1 for shape in shapes for length in shape[:-_MAPPED_AXES]):
        return f"over more than {_MAPPED_AXES} axes"
    if name == "SOFTMAX" and max(shapes[0][-1:], default=1) > _LONGEST_SOFTMAX:
        return f"over more than {_LONGEST_SOFTMAX:,} values"
    if name == "STRIDED_SLICE":
        strides = model.buffers[tensors[operator.inputs[3]].buffer].data
        return "with a stride" if (strides.view(np.int32) != 1).any() else None
    return None
