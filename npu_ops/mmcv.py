"""The operators under the names and arguments of `mmcv.ops`, and `patch`, which puts them into mmcv."""

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from npu_ops import iou, nms, patching, roi_align
from npu_ops.adapting import OutputSize, pooled_size, their_threshold
from npu_ops.arguments import BadArgument, described_by
from npu_ops.iou import diff_iou_rotated_2d

__all__ = [
    "RoIAlignRotated",
    "box_iou_rotated",
    "diff_iou_rotated_2d",
    "nms_rotated",
    "patch",
    "roi_align_rotated",
]


def _box_columns(rows: Tensor) -> Tensor:
    """mmcv reads the first five numbers of a row, and MMRotate's evaluation leaves the score after them."""
    return rows[:, :5] if isinstance(rows, Tensor) and rows.ndim == 2 else rows


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    return iou.box_iou_rotated(_box_columns(bboxes1), _box_columns(bboxes2), mode, aligned, clockwise)


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    threshold = their_threshold(dets, iou_threshold)
    kept, indices = nms.nms_rotated(_box_columns(dets), scores, threshold, labels, clockwise)
    return torch.cat([dets[indices], kept[:, 5:]], 1) if dets.ndim == 2 else kept, indices


def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: OutputSize,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    return roi_align.roi_align_rotated(
        input, rois, spatial_scale, max(sampling_ratio, 0), *pooled_size(output_size), aligned, clockwise
    )


class RoIAlignRotated(nn.Module):
    def __init__(
        self,
        output_size: OutputSize | None = None,
        spatial_scale: float | None = None,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
        *,
        out_size: OutputSize | None = None,
        sample_num: int | None = None,
    ) -> None:
        """out_size, sample_num: the older names of the first and third, which MMRotate's configs use."""
        super().__init__()
        size = output_size if out_size is None else out_size
        if size is None or spatial_scale is None:
            raise BadArgument("RoIAlignRotated needs output_size and spatial_scale. Give both.")
        self.output_size, self.spatial_scale = pooled_size(size), float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio if sample_num is None else sample_num)
        self.aligned, self.clockwise = aligned, clockwise

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        return roi_align_rotated(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            self.aligned,
            self.clockwise,
        )

    def extra_repr(self) -> str:
        return described_by(self, "output_size", "spatial_scale", "sampling_ratio", "aligned", "clockwise")


def _iou_without_gradient(bboxes1: Tensor, bboxes2: Tensor, *options: Any, **named: Any) -> Tensor:
    """As mmcv's. A loss that takes it for a target would otherwise train another model."""
    return box_iou_rotated(bboxes1.detach(), bboxes2.detach(), *options, **named)


def _pool(
    ctx: Any,
    input: Tensor,
    rois: Tensor,
    output_size: OutputSize,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """It keeps what mmcv's does, since a patch may come or go before the backward pass."""
    ctx.save_for_backward(rois)
    ctx.feature_size, ctx.output_size = input.shape, pooled_size(output_size)
    ctx.spatial_scale, ctx.sampling_ratio = spatial_scale, sampling_ratio
    ctx.aligned, ctx.clockwise = aligned, clockwise
    return roi_align_rotated(input, rois, output_size, spatial_scale, sampling_ratio, aligned, clockwise)


def _spread(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    height, width = grad.shape[2:]
    sampling = (ctx.spatial_scale, max(ctx.sampling_ratio, 0), height, width, ctx.aligned, ctx.clockwise)
    spread = torch.ops.npu_ops.roi_align_rotated_backward
    return (spread(grad, ctx.saved_tensors[0], list(ctx.feature_size), *sampling), *[None] * 6)


def _nms_in_their_order(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    """mmcv's sort is not stable, and that decides which of two boxes with one score is kept."""
    if scores.shape != dets.shape[:1] or (labels is not None and labels.shape != scores.shape):
        return nms_rotated(dets, scores, iou_threshold, labels, clockwise)
    order = scores.sort(0, descending=True).indices
    labels = None if labels is None else labels[order]
    kept, indices = nms_rotated(dets[order], scores[order], iou_threshold, labels, clockwise)
    return kept, order[indices]


def patch(devices: str | Iterable[str] = "cpu") -> patching.Patch:
    """Make the installed mmcv, and all that calls it, use our operators in this process, and say so on stderr.

    devices: the kinds of device whose tensors we take. The others keep mmcv's kernels.
    The result has `replaced` and `undo()`, and works in a `with`.
    """
    replacements: dict[str, Any] = {
        "nms:nms_rotated": _nms_in_their_order,
        "box_iou_rotated:box_iou_rotated": _iou_without_gradient,
        "diff_iou_rotated:diff_iou_rotated_2d": diff_iou_rotated_2d,
        "roi_align_rotated:RoIAlignRotated.forward": RoIAlignRotated.forward,
        "roi_align_rotated:RoIAlignRotatedFunction.forward": _pool,
        "roi_align_rotated:RoIAlignRotatedFunction.backward": _spread,
    }
    applied = patching.apply(replacements, devices)
    print(applied, file=sys.stderr)
    return applied
