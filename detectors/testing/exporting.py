"""Helpers for tests of ONNX exports."""

from collections.abc import Callable
from typing import Any

import torch.onnx.utils

from detectors.testing.skipping import min_torch_version


def has_dynamic_axes(onnx_model: Any) -> bool:
    """Whether no dimension of any input or output of a `ModelProto` is fixed."""
    values = (*onnx_model.graph.input, *onnx_model.graph.output)
    return not any(
        axis.HasField("dim_value") or axis.dim_param.isdecimal()
        for value in values
        for axis in value.type.tensor_type.shape.dim
    )


def register_custom_op_onnx_export(
    opname: str, symbolic_fn: Callable[..., Any], opset_version: int, min_version: str
) -> None:
    """Teach TorchScript's exporter an operator such as "::grid_sampler", unless torch is `min_version` or later."""
    if not min_torch_version(min_version):
        torch.onnx.utils.register_custom_op_symbolic(opname, symbolic_fn, opset_version)


def unregister_custom_op_onnx_export(opname: str, opset_version: int, min_version: str) -> None:
    """Undo `register_custom_op_onnx_export`."""
    if not min_torch_version(min_version):
        torch.onnx.utils.unregister_custom_op_symbolic(opname, opset_version)
