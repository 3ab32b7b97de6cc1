"""The Triton kernels. Only NMS makes the host wait."""

from collections.abc import Sequence
from functools import partial

import torch
import triton
from torch import Tensor

from npu_ops.devices import Sampling, plain, suppression
from npu_ops.devices.plain_overlaps import has_area
from npu_ops.devices.triton_overlaps import overlap_pairs
from npu_ops.devices.triton_roi_align import sample_bins

# One warp, so that few near pairs make few others pay for doubles.
_PAIRS = 32
_BINS = 64
# With floats, a pixel's part of a tile is then one cache line.
_CHANNELS = 32


def _sample(features: Tensor, pooled: Tensor, rois: Tensor, sampling: Sampling, backward: bool) -> None:
    """features: (B, H, W, C), contiguous."""
    batch, height, width, channels = features.shape
    rois = rois.clone(memory_format=torch.contiguous_format)
    rois[:, 1:5] *= sampling.spatial_scale
    if sampling.aligned:
        rois[:, 1:3] -= 0.5
    else:
        # Adding keeps a side of minus infinity from becoming 1.
        rois[:, 3:5] = rois[:, 3:5].clamp(min=1) + rois[:, 3:5] * 0
    if sampling.clockwise:
        rois[:, 5].neg_()
    bins = sampling.pooled_height * sampling.pooled_width
    tile = min(triton.next_power_of_2(bins), _BINS)
    with torch.cuda.device_of(rois):
        sample_bins[len(rois), triton.cdiv(channels, _CHANNELS), triton.cdiv(bins, tile)](
            *(features, pooled, rois, batch, channels, height, width),
            *(
                sampling.pooled_height,
                sampling.pooled_width,
                sampling.sampling_ratio,
                backward,
                tile,
                _CHANNELS,
            ),
        )


def roi_align(features: Tensor, rois: Tensor, sampling: Sampling) -> Tensor:
    pooled = features.new_empty(len(rois), features.shape[1], sampling.pooled_height, sampling.pooled_width)
    _sample(features.permute(0, 2, 3, 1).contiguous(), pooled, rois, sampling, False)
    return pooled


def roi_align_backward(grad: Tensor, rois: Tensor, shape: Sequence[int], sampling: Sampling) -> Tensor:
    # Atomic sums come in any order, and torch's `index_add_` has a way without them.
    if torch.are_deterministic_algorithms_enabled():
        return plain.roi_align_backward(grad, rois, shape, sampling)
    spread = grad.new_zeros(shape[0], *shape[2:], shape[1])
    _sample(spread, grad.contiguous(), rois, sampling, True)
    return spread.permute(0, 3, 1, 2).contiguous()


def _prepared(boxes: Tensor) -> Tensor:
    boxes = boxes.double().masked_fill(~has_area(boxes)[:, None], 0)
    return torch.cat([boxes, boxes[:, 4:].cos(), boxes[:, 4:].sin()], 1).contiguous()


def _bounds(boxes: Tensor) -> Tensor:
    """Rounding keeps the order of two numbers or makes them equal, so it parts no boxes that meet."""
    reach = boxes[:, 2:3].hypot(boxes[:, 3:4]) / 2
    return torch.cat([boxes[:, :2] - reach, boxes[:, :2] + reach], 1).float().contiguous()


def overlaps(first: Tensor, second: Tensor, of_first: bool, aligned: bool) -> Tensor:
    found = first.new_zeros((len(first),) if aligned else (len(first), len(second)))
    boxes = _prepared(first), _prepared(second)
    with torch.cuda.device_of(first):
        overlap_pairs[(triton.cdiv(found.numel(), _PAIRS),)](
            *boxes,
            *map(_bounds, boxes),
            found,
            found.numel(),
            len(second),
            aligned,
            of_first,
            _PAIRS,
            num_warps=1,
        )
    return found


survivors = partial(suppression.survivors, overlaps)
