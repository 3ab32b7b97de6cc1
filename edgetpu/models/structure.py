"""A model's inputs, outputs and operators, read from its file with no device and no run."""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from edgetpu.models.metadata import read_flatbuffer
from edgetpu.runtimes.binding import checked_file
from edgetpu.runtimes.session import TensorInfo
from samesight.plugin import explained, require

EDGETPU_OPERATOR = "edgetpu-custom-op"
_MISREAD = (
    "LiteRT's own interpreter can give junk for {}, whose depthwise or grouped filters have one int8 scale. "
    "That was corrected here. Before you ship it, export it again with per-channel scales."
)


class Structure(NamedTuple):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    """With the shapes in the file, which may be wrong or, as an SSD's, missing."""
    operators: list[str]
    """Of the main graph, in order."""
    precision: str
    for_edgetpu: bool
    notes: list[str]
    """What its users should know of how it runs."""


def read_structure(path: str) -> Structure:
    for_edgetpu, _, mended = checked_file(path)
    require("ai_edge_litert.schema_py_generated", "edgetpu")
    with explained(f"cannot read {path}", "Convert it again, with float32 or integer inputs and outputs."):
        model = read_flatbuffer(path)
        graph = model.Subgraphs(0)
        tensors = [graph.Tensors(index) for index in range(graph.TensorsLength())]
        inputs = [_info(tensors[graph.Inputs(index)]) for index in range(graph.InputsLength())]
        outputs = [_info(tensors[graph.Outputs(index)]) for index in range(graph.OutputsLength())]
        codes = (
            model.OperatorCodes(graph.Operators(index).OpcodeIndex())
            for index in range(graph.OperatorsLength())
        )
        operators = [
            operator_name(code.BuiltinCode(), code.DeprecatedBuiltinCode(), code.CustomCode())
            for code in codes
        ]
    precision = "fp16" if any(_type_name(tensor) == "float16" for tensor in tensors) else "fp32"
    if for_edgetpu or any(
        tensor.Quantization() and tensor.Quantization().ScaleLength() for tensor in tensors
    ):
        precision = "int8"
    return Structure(
        inputs, outputs, operators, precision, for_edgetpu, [_MISREAD.format(path)] if mended else []
    )


def operator_name(code: int, old_code: int, custom: bytes | None) -> str:
    """Old files have only the old code, which stops at 127."""
    code = max(code, old_code)
    return (
        custom.decode(errors="replace") if custom else _names("BuiltinOperator").get(code, f"operator {code}")
    )


def counted(operators: list[str]) -> str:
    return ", ".join(
        name if count == 1 else f"{name} ({count})" for name, count in Counter(operators).items()
    )


@cache
def _names(enum: str) -> dict[int, str]:
    from ai_edge_litert import schema_py_generated

    return {value: name for name, value in vars(getattr(schema_py_generated, enum)).items() if name.isupper()}


def _type_name(tensor: Any) -> str:
    return _names("TensorType").get(tensor.Type(), "unknown").lower()


def _info(tensor: Any) -> TensorInfo:
    quantisation, scale, zero_point = tensor.Quantization(), 0.0, 0
    if quantisation and quantisation.ScaleLength() == quantisation.ZeroPointLength() == 1:
        scale, zero_point = quantisation.Scale(0), quantisation.ZeroPoint(0)
    shape = tuple(map(tensor.Shape, range(tensor.ShapeLength())))
    name = (tensor.Name() or b"").decode(errors="replace")
    return TensorInfo(name, np.dtype(_type_name(tensor)), shape, scale, zero_point)
