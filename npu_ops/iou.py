"""The overlap of rotated boxes, with gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from npu_ops.arguments import BadArgument, as_rows, check_one_device, finest_type, turned, working_type
from npu_ops.devices import backend
from npu_ops.iou_gradient import gradients
from npu_ops.registration import Gradient, operator

_BLOCK_PAIRS = 2**18


def _overlaps_shape(a: Tensor, b: Tensor, of_first: bool, aligned: bool) -> Tensor:
    a, b = as_rows("a", a), as_rows("b", b)
    check_one_device(a=a, b=b)
    if aligned and a.shape[0] != b.shape[0]:
        raise BadArgument(
            f"aligned boxes come in pairs, and these are {a.shape[0]} and {b.shape[0]}. Give as many."
        )
    shape = (a.shape[0],) if aligned else (a.shape[0], b.shape[0])
    return a.new_empty(shape, dtype=torch.promote_types(a.dtype, b.dtype))


def _overlaps(a: Tensor, b: Tensor, of_first: bool, aligned: bool) -> Tensor:
    empty = _overlaps_shape(a, b, of_first, aligned)
    if not empty.numel():
        return empty
    dtype, working = empty.dtype, working_type(empty.dtype)
    del empty
    return backend(a.device.type).overlaps(a.to(working), b.to(working), of_first, aligned).to(dtype)


def _gradients(grad: Tensor, a: Tensor, b: Tensor, of_first: bool, aligned: bool) -> tuple[Tensor, Tensor]:
    first, second = (boxes.to(finest_type(a.device)) for boxes in (a, b))
    if aligned:
        by_first, by_second = gradients(first, second, _overlaps(first, second, of_first, True), of_first)
        by_first, by_second = by_first * grad[:, None], by_second * grad[:, None]
    else:
        by_first, by_second = torch.zeros_like(first), torch.zeros_like(second)
        overlaps = _overlaps(first, second, of_first, False)
        for pairs in ((overlaps > 0) & (grad != 0)).nonzero().split(_BLOCK_PAIRS):
            rows, columns = pairs.unbind(1)
            own, other = gradients(first[rows], second[columns], overlaps[rows, columns], of_first)
            by_first.index_add_(0, rows, own * grad[rows, columns, None])
            by_second.index_add_(0, columns, other * grad[rows, columns, None])
    return by_first.to(a.dtype).contiguous(), by_second.to(b.dtype).contiguous()


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _refuse(ctx: Any, *grads: Tensor) -> None:
    raise NotImplementedError("rotated IoU has no second derivative here. Leave out create_graph.")


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return (*_GRADIENTS(grad, *ctx.saved_tensors, *ctx.options), None, None)


_PAIRS = "Tensor a, Tensor b, bool of_first, bool aligned"
_OVERLAPS = operator(
    f"box_iou_rotated({_PAIRS}) -> Tensor", _overlaps, _overlaps_shape, Gradient(_backward, _remember)
)
_GRADIENTS = operator(
    f"box_iou_rotated_backward(Tensor grad, {_PAIRS}) -> (Tensor, Tensor)",
    _gradients,
    lambda _, a, b, *__: (a.new_empty(a.shape), b.new_empty(b.shape)),
    Gradient(_refuse),
)


def box_iou_rotated(
    a: Tensor, b: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    """(n, m) overlaps of (n, 5) and (m, 5) boxes, or (n,) of each aligned pair. It is 0 for a box without area.

    mode: "iou", or "iof" for the shared area over that of the box from `a`.
    """
    if mode not in ("iou", "iof"):
        raise BadArgument(f"mode is {mode!r}. Give 'iou' or 'iof'.")
    way = 1 if clockwise else -1
    found: Tensor = _OVERLAPS(
        turned(as_rows("a", a), way), turned(as_rows("b", b), way), mode == "iof", bool(aligned)
    )
    return found


def diff_iou_rotated_2d(box1: Tensor, box2: Tensor) -> Tensor:
    """For IoU losses: (...) from two (..., 5) tensors of boxes with clockwise angles."""
    box1, box2 = as_rows("box1", box1, batched=True), as_rows("box2", box2, batched=True)
    if box1.shape != box2.shape:
        raise BadArgument(f"box1 is {list(box1.shape)} and box2 is {list(box2.shape)}. Give them one shape.")
    return box_iou_rotated(box1.reshape(-1, 5), box2.reshape(-1, 5), aligned=True).reshape(box1.shape[:-1])
