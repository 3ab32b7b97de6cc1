"""For `torch.onnx.export(dynamo=True)`, of a module or of a program from `torch.export`. Importing it registers."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from onnxscript import ir, opset18
from onnxscript.function_libs.torch_lib.registration import torch_op
from onnxscript.onnx_types import TensorType

from npu_ops.exporting.nms import nms_rotated
from npu_ops.exporting.overlaps import box_iou_rotated
from npu_ops.exporting.roi_align import roi_align_rotated
from npu_ops.exporting.values import ONNX_TYPES, Body, Value

_TORCH_TYPES: dict[Any, torch.dtype] = {number: dtype for dtype, number in ONNX_TYPES.items()}


class _Writer:
    def __init__(self) -> None:
        self.bodies: list[list[ir.Node]] = []
        self.names = (f"npu_ops_{number}" for number in itertools.count())

    def _value(self, dtype: torch.dtype, shape: list[None] | None = None) -> ir.Value:
        kind = ir.TensorType(ir.DataType(ONNX_TYPES[dtype]))
        return ir.Value(name=next(self.names), type=kind, shape=None if shape is None else ir.Shape(shape))

    def node(self, kind: str, inputs: Sequence[Any], dtype: torch.dtype, **attributes: Any) -> Any:
        attributes = {
            name: ir.tensor(each.numpy()) if torch.is_tensor(each) else each
            for name, each in attributes.items()
        }
        if not self.bodies:
            return getattr(opset18, kind)(*inputs, **attributes)
        output = self._value(dtype)
        converted = ir.convenience.convert_attributes(attributes)
        self.bodies[-1].append(
            ir.Node("", kind, inputs, converted, outputs=[output], name=output.name, version=18)
        )
        return output

    def ranking(self, values: Any, count: Any) -> Any:
        return opset18.TopK(values, count)[1]

    def loop(self, inputs: Sequence[Any], carried: Sequence[torch.dtype], body: Body) -> Value:
        kinds: list[Any] = [(torch.int64, []), (torch.bool, []), *((dtype, [None]) for dtype in carried)]
        given = [Value(self, self._value(*kind), kind[0]) for kind in kinds]
        self.bodies.append([])
        results = body(*given)
        ends = ([each.handle for each in values] for values in (given, results))
        graph = ir.Graph(*ends, nodes=self.bodies.pop(), name=next(self.names))
        # The exporter insists on a carried value, and then takes every input for one. So they are set afterwards.
        output = self.node("Loop", [*inputs[:2], inputs[-1]], results[-1].dtype, body=graph)
        output.producer().resize_inputs(len(inputs))
        output.producer().replace_input_with(len(inputs) - 1, inputs[-1])
        output.dtype = ir.DataType(ONNX_TYPES[results[-1].dtype])
        return Value(self, output, results[-1].dtype)


def _written(translation: Callable[..., Value], *arguments: Any) -> TensorType:
    writer = _Writer()
    given = (
        Value(writer, each, _TORCH_TYPES[each.dtype]) if isinstance(each, ir.Value) else each
        for each in arguments
    )
    return cast(TensorType, translation(*given).handle)


# onnxscript reads each signature from its source.
@torch_op("npu_ops::box_iou_rotated", trace_only=True)
def _iou(a: TensorType, b: TensorType, of_first: bool, aligned: bool) -> TensorType:
    return _written(box_iou_rotated, a, b, of_first, aligned)


@torch_op("npu_ops::nms_rotated", trace_only=True)
def _nms(boxes: TensorType, scores: TensorType, threshold: float, labels: TensorType) -> TensorType:
    return _written(nms_rotated, boxes, scores, threshold, labels)


@torch_op("npu_ops::roi_align_rotated", trace_only=True)
def _roi_align(
    features: TensorType,
    rois: TensorType,
    scale: float,
    ratio: int,
    height: int,
    width: int,
    aligned: bool,
    clockwise: bool,
) -> TensorType:
    return _written(roi_align_rotated, features, rois, scale, ratio, height, width, aligned, clockwise)
