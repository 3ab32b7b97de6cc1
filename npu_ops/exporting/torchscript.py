"""For `torch.onnx.export(dynamo=False)`, which is the default before torch 2.9."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

import torch
from torch.onnx import symbolic_helper

from npu_ops.arguments import BadArgument
from npu_ops.exporting.nms import nms_rotated
from npu_ops.exporting.overlaps import box_iou_rotated
from npu_ops.exporting.roi_align import roi_align_rotated
from npu_ops.exporting.values import LEAST_OPSET, Body, Value


def _typed(handle: Any, dtype: torch.dtype, sizes: list[int | None] | None = None) -> Any:
    kind = (handle.type() if sizes is None else torch._C.TensorType.get()).with_dtype(dtype)
    return handle.setType(kind if sizes is None else kind.with_sizes(sizes))


class _Writer:
    def __init__(self, context: Any) -> None:
        self.context = context

    def node(self, kind: str, inputs: Sequence[Any], dtype: torch.dtype, **attributes: Any) -> Any:
        named = {f"{name}_{'t' if torch.is_tensor(each) else 'i'}": each for name, each in attributes.items()}
        return _typed(self.context.op(kind, *inputs, **named), dtype)

    def ranking(self, values: Any, count: Any) -> Any:
        return _typed(self.context.op("TopK", values, count, outputs=2)[1], torch.int64)

    def loop(self, inputs: Sequence[Any], carried: Sequence[torch.dtype], body: Body) -> Value:
        outer = self.context
        output = outer.op("Loop", *inputs)
        block = output.node().addBlock()
        self.context = replace(outer, block=block)
        kinds: list[Any] = [(torch.int64, []), (torch.bool, []), *((dtype, [None]) for dtype in carried)]
        results = body(*(Value(self, _typed(block.addInputToBlock(), *kind), kind[0]) for kind in kinds))
        for result in results:
            block.registerOutput(result.handle)
        self.context, last = outer, results[-1]
        rank = 1 if carried else last.handle.type().dim() + 1
        return Value(self, _typed(output, last.dtype, [None] * rank), last.dtype)


def _translated(translation: Callable[..., Value], context: Any, *arguments: Any) -> Any:
    if context.opset < LEAST_OPSET:
        raise BadArgument(f"opset_version is {context.opset}. Give {LEAST_OPSET} or more for rotated boxes.")
    writer = _Writer(context)

    def given(argument: Any, traced: Any, parameter: Parameter) -> Any:
        if parameter.annotation in (bool, int, float):
            return symbolic_helper._parse_arg(argument, "t").item()
        if argument.node().mustBeNone():
            return None
        return Value(writer, argument, traced.type().dtype() or argument.type().dtype())

    parameters = signature(translation).parameters.values()
    return translation(*map(given, arguments, context.original_node.inputs(), parameters)).handle


def _register(translation: Callable[..., Value]) -> None:
    torch.onnx.register_custom_op_symbolic(  # type: ignore[attr-defined]
        f"npu_ops::{translation.__name__}", lambda *arguments: _translated(translation, *arguments), 9
    )


def register() -> None:
    for translation in (box_iou_rotated, nms_rotated, roi_align_rotated):
        _register(translation)
