"""Rotated RoIAlign."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from npu_ops.arguments import (
    BOX,
    FLOATS,
    BadArgument,
    as_rows,
    check_one_device,
    described,
    described_by,
    working_type,
)
from npu_ops.devices import Sampling, backend
from npu_ops.registration import Gradient, operator

MOST_POOLED = 2000
MOST_SAMPLES = 2**24
"""For one box, where `sampling_ratio` sets them."""
MOST_SIDE = 2**24
_ROI = f"batch index, {BOX}"


def _check_pooled(height: int, width: int) -> None:
    if height == 0 or width == 0:
        raise BadArgument("pooled_height and pooled_width can not be zero. Give 1 or more.")
    if not (0 < height <= MOST_POOLED and 0 < width <= MOST_POOLED):
        raise BadArgument(f"the pooled size is {height}x{width}. Give sides from 1 to {MOST_POOLED:,}.")


def _check(shape: Sequence[int], rois: Tensor, sampling: Sampling) -> None:
    scale, ratio, height, width = sampling[:4]
    _check_pooled(height, width)
    as_rows("rois", rois, _ROI)
    if len(shape) != 4:
        raise BadArgument(f"features is {list(shape)}. Give [batch, channels, height, width].")
    if not math.isfinite(scale):
        raise BadArgument(f"spatial_scale is {scale}. Give the features' size over the image's.")
    if ratio < 0 or ratio**2 * height * width > MOST_SAMPLES:
        raise BadArgument(
            f"sampling_ratio is {ratio}. Give 0 to adapt it, or one that takes up to {MOST_SAMPLES:,} samples a box."
        )


def _is_empty(shape: Sequence[int], rois: Tensor) -> bool:
    if max(shape[2:]) > MOST_SIDE:
        raise BadArgument(
            f"features is {list(shape)}, with a side over the limit of {MOST_SIDE:,}. Use tiles."
        )
    return not (math.prod(shape) and len(rois))


def _pooled_shape(features: Tensor, rois: Tensor, *arguments: Any) -> Tensor:
    sampling = Sampling(*arguments)
    _check(features.shape, rois, sampling)
    check_one_device(features=features, rois=rois)
    if features.dtype not in FLOATS:
        raise BadArgument(f"features is {described(features)}. Give floats.")
    return features.new_empty(rois.shape[0], features.shape[1], sampling.pooled_height, sampling.pooled_width)


def _pool(
    features: Tensor,
    rois: Tensor,
    spatial_scale: float,
    sampling_ratio: int,
    pooled_height: int,
    pooled_width: int,
    aligned: bool,
    clockwise: bool,
) -> Tensor:
    sampling = Sampling(spatial_scale, sampling_ratio, pooled_height, pooled_width, aligned, clockwise)
    shape, dtype = _pooled_shape(features, rois, *sampling).shape, working_type(features.dtype)
    if _is_empty(features.shape, rois):
        return features.new_zeros(shape)
    return (
        backend(rois.device.type).roi_align(features.to(dtype), rois.to(dtype), sampling).to(features.dtype)
    )


def _spread_shape(grad: Tensor, rois: Tensor, shape: list[int], *arguments: Any) -> Tensor:
    sampling = Sampling(*arguments)
    _check(shape, rois, sampling)
    check_one_device(grad=grad, rois=rois)
    wanted = [rois.shape[0], shape[1], sampling.pooled_height, sampling.pooled_width]
    if list(grad.shape) != wanted or grad.dtype not in FLOATS:
        raise BadArgument(f"the gradient is {described(grad)}. Give floats of the output's shape, {wanted}.")
    return grad.new_empty(shape)


def _spread(
    grad: Tensor,
    rois: Tensor,
    shape: list[int],
    spatial_scale: float,
    sampling_ratio: int,
    pooled_height: int,
    pooled_width: int,
    aligned: bool,
    clockwise: bool,
) -> Tensor:
    sampling = Sampling(spatial_scale, sampling_ratio, pooled_height, pooled_width, aligned, clockwise)
    _spread_shape(grad, rois, shape, *sampling)
    if _is_empty(shape, rois):
        return grad.new_zeros(shape)
    dtype = working_type(grad.dtype)
    return (
        backend(rois.device.type)
        .roi_align_backward(grad.to(dtype), rois.to(dtype), shape, sampling)
        .to(grad.dtype)
    )


def _remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.shape, ctx.sampling = inputs[0].shape, inputs[-len(Sampling._fields) :]


# Each is linear, and the other's transpose.
def _pool_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return (_SPREAD(grad, *ctx.saved_tensors, ctx.shape, *ctx.sampling), *[None] * 7)


def _spread_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return (_POOL(grad, *ctx.saved_tensors, *ctx.sampling), *[None] * 8)


_SAMPLING = (
    "float spatial_scale, SymInt sampling_ratio, SymInt pooled_height, SymInt pooled_width, "
    "bool aligned, bool clockwise"
)
_POOL = operator(
    f"roi_align_rotated(Tensor features, Tensor rois, {_SAMPLING}) -> Tensor",
    _pool,
    _pooled_shape,
    Gradient(_pool_backward, _remember),
)
_SPREAD = operator(
    f"roi_align_rotated_backward(Tensor grad, Tensor rois, SymInt[] shape, {_SAMPLING}) -> Tensor",
    _spread,
    _spread_shape,
    Gradient(_spread_backward, _remember),
)


def roi_align_rotated(
    features: Tensor,
    rois: Tensor,
    spatial_scale: float,
    sampling_ratio: int,
    pooled_height: int,
    pooled_width: int,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    """Pool (B, C, H, W) features under each box, to (n, C, pooled_height, pooled_width) of the same type.

    rois: (n, 6) of batch index, cx, cy, w, h and angle in radians. They get no gradient.
    sampling_ratio: samples along each side of a bin; 0 is one for each pixel that it covers.
    """
    _check_pooled(pooled_height, pooled_width)
    if not isinstance(features, Tensor):
        raise BadArgument(f"features is {described(features)}. Give a tensor.")
    rois = as_rows("rois", rois, _ROI)
    sampling = Sampling(
        spatial_scale, sampling_ratio, pooled_height, pooled_width, bool(aligned), bool(clockwise)
    )
    pooled: Tensor = _POOL(features, rois, *sampling)
    return pooled


class RoIAlignRotatedFunction(torch.autograd.Function):
    """As mx_driving's. `apply` takes the arguments of `roi_align_rotated`."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        rois: Tensor,
        spatial_scale: float,
        sampling_ratio: int,
        pooled_height: int,
        pooled_width: int,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> Tensor:
        sampling = Sampling(spatial_scale, sampling_ratio, pooled_height, pooled_width, aligned, clockwise)
        pooled = roi_align_rotated(features, rois, *sampling)
        (
            ctx.spatial_scale,
            ctx.sampling_ratio,
            ctx.pooled_height,
            ctx.pooled_width,
            ctx.aligned,
            ctx.clockwise,
        ) = sampling
        ctx.feature_size = features.shape
        ctx.save_for_backward(features, rois)
        return pooled

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """ctx: anything with `saved_tensors` (features, rois), `feature_size` and the six other arguments."""
        _check_pooled(ctx.pooled_height, ctx.pooled_width)
        sampling = [getattr(ctx, name) for name in Sampling._fields]
        rois = as_rows("rois", ctx.saved_tensors[1], _ROI)
        return (_SPREAD(grad, rois, list(ctx.feature_size), *sampling), *[None] * 7)


class RoIAlignRotated(nn.Module):
    """`roi_align_rotated` as a layer, which takes features and rois."""

    def __init__(
        self,
        spatial_scale: float,
        sampling_ratio: int,
        pooled_height: int,
        pooled_width: int,
        aligned: bool = True,
        clockwise: bool = False,
    ) -> None:
        super().__init__()
        self.spatial_scale, self.sampling_ratio = spatial_scale, sampling_ratio
        self.pooled_height, self.pooled_width = pooled_height, pooled_width
        self.aligned, self.clockwise = aligned, clockwise

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return roi_align_rotated(features, rois, *[getattr(self, name) for name in Sampling._fields])

    def extra_repr(self) -> str:
        return described_by(self, *Sampling._fields)
