"""mx_driving's kernels for Ascend NPUs.

They take float32 only. They trust the batch index, which the forward kernel truncates and the backward one rounds,
and they visit every sample of a box however large it is. So they get tidy boxes, and plain torch takes the rest.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace

import mx_driving
import torch
from mx_driving.ops.roi_align_rotated import RoIAlignRotatedFunction
from torch import Tensor

from npu_ops.devices import Sampling, plain, suppression
from npu_ops.devices.plain_overlaps import has_area
from npu_ops.devices.plain_roi_align import usable

_LONGEST_SIDE = 4096
# The forward kernel drops the rest of a core's rois when they do not fit its buffer, from about 40,000 in all.
_MOST_ROIS = 4096
_MOST_PAIRS = 900_000_000


def _tidied(rois: Tensor, batch: int, sampling: Sampling) -> tuple[Tensor, Tensor] | None:
    """Rois that the kernels can take, and where their results are void. None if that would change a result."""
    present = usable(rois, batch)
    rois = torch.cat([rois[:, :1].floor(), rois[:, 1:]], 1).masked_fill(~present[:, None], 0)
    sides = rois[:, 3:5] * sampling.spatial_scale
    if rois.dtype != torch.float32 or ((sides < 0) | (sides > _LONGEST_SIDE)).any():
        return None
    return rois, ~present[:, None, None, None]


def roi_align(features: Tensor, rois: Tensor, sampling: Sampling) -> Tensor:
    if not (tidy := _tidied(rois, len(features), sampling)):
        return plain.roi_align(features, rois, sampling)
    pooled = torch.cat(
        [mx_driving.roi_align_rotated(features, part, *sampling) for part in tidy[0].split(_MOST_ROIS)]
    )
    return pooled.masked_fill(tidy[1], 0)


def roi_align_backward(grad: Tensor, rois: Tensor, shape: Sequence[int], sampling: Sampling) -> Tensor:
    if not (tidy := _tidied(rois, shape[0], sampling)):
        return plain.roi_align_backward(grad, rois, shape, sampling)
    # It reads only the features' shape and type.
    context = SimpleNamespace(saved_tensors=(grad.new_empty(shape), tidy[0]), **sampling._asdict())
    spread: Tensor = RoIAlignRotatedFunction.backward(context, grad.masked_fill(tidy[1], 0))[0]
    return spread


def overlaps(first: Tensor, second: Tensor, of_first: bool, aligned: bool) -> Tensor:
    if first.dtype != torch.float32:
        return plain.overlaps(first, second, of_first, aligned)
    rows, columns = has_area(first), has_area(second)
    first, second = (
        boxes.masked_fill(~real[:, None], 1) for boxes, real in ((first, rows), (second, columns))
    )
    parts = [first] if aligned else first.split(max(_MOST_PAIRS // len(second), 1))
    mode = "iof" if of_first else "iou"
    found = torch.cat([mx_driving.box_iou_rotated(part, second, mode, aligned, True) for part in parts])
    return found.nan_to_num(0).clamp(0, 1) * (rows & columns if aligned else rows[:, None] & columns)


survivors = partial(suppression.survivors, overlaps)
