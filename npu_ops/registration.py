"""Making a function a torch operator in `torch.ops.npu_ops`."""

from collections.abc import Callable
from typing import Any

import torch

from npu_ops.exporting import registration as exporters

exporters.register()
_LIBRARY = torch.library.Library("npu_ops", "FRAGMENT")


def operator(name: str, compute: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    """The schema is `compute`'s signature, and `shapes` is the rule for fake tensors.

    `torch.library.custom_op` would import the compiler at the first call, which takes seconds.
    """
    schema = torch.library.infer_schema(compute, mutates_args=(), op_name=name)
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"npu_ops::{name}", shapes, lib=_LIBRARY)
    return getattr(torch.ops.npu_ops, name).default
