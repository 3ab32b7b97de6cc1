"""Making a function a torch operator in `torch.ops.npu_ops`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from npu_ops.exporting import registration as exporters

exporters.register()
_LIBRARY = torch.library.Library("npu_ops", "DEF")
# mmcv's builds need an older torch, on which the operators run and export to ONNX, but do not compile.
HAS_COMPILER_RULES = torch.__version__ >= "2.6"


class Gradient(NamedTuple):
    """As `torch.library.register_autograd` takes them."""

    backward: Callable[..., Any]
    setup_context: Callable[[Any, Sequence[Any], Any], None] | None = None


def operator(
    schema: str, compute: Callable[..., Any], shapes: Callable[..., Any], gradient: Gradient | None = None
) -> Any:
    """`shapes` is the rule for fake tensors.

    `torch.library.custom_op` would import the compiler at the first call, which takes seconds.
    """
    name = schema.partition("(")[0]
    if HAS_COMPILER_RULES:
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        torch.library.register_fake(f"npu_ops::{name}", shapes, lib=_LIBRARY)
        if gradient:
            torch.library.register_autograd(
                f"npu_ops::{name}", gradient.backward, setup_context=gradient.setup_context, lib=_LIBRARY
            )
    else:
        _LIBRARY.define(schema.replace("SymInt", "int"))
        if gradient:
            _LIBRARY.impl(name, _with_gradient(compute, gradient), "Autograd")
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    return getattr(torch.ops.npu_ops, name).default


def _with_gradient(compute: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    class Operator(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = compute(*inputs)
            if gradient.setup_context:
                gradient.setup_context(ctx, inputs, output)
            return output

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> Any:
            return gradient.backward(ctx, *grads)

    apply: Callable[..., Any] = Operator.apply
    return apply
