"""A layer in int8: bytes for its input, by channel, and whole weights, by output."""

import torch
from torch import Tensor

_LEVELS = 255
_LARGEST_WEIGHT = 127
_TINY = 1e-12


def quantised(weight: Tensor, bias: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The whole weights, their bias, and the kernel's tables.

    weight: (outputs, channels, size, size). ranges: (3, channels), the input's least, most and mean.
    """
    low, high, mean = ranges[0].clamp(max=0), ranges[1].clamp(min=0), ranges[2]
    # A channel's step goes into its weights. Its own range would starve the quiet channels' weights of levels, and
    # the tensor's range their inputs, so it gets the geometric mean. That leaves room for louder images, too.
    high = (high * high.max()).sqrt().maximum(high.max() / 16)
    low = -(low * low.min()).sqrt().maximum(-low.min() / 16)
    step = ((high - low) / _LEVELS).clamp(min=_TINY)
    zero = (-low / step).round()
    stepped = weight * step[:, None, None]
    scale = (stepped.abs().amax((1, 2, 3)) / _LARGEST_WEIGHT).clamp(min=_TINY**2)
    whole = (stepped / scale[:, None, None, None]).round()
    # The bias takes up the zero points, and what the weights' rounding does to the mean input.
    bias = bias + weight.sum((2, 3)) @ mean - scale * (whole.sum((2, 3)) @ (mean / step + zero))
    taps = weight.shape[2] * weight.shape[3]
    return whole, bias, torch.cat([step.reciprocal().repeat(taps), zero.repeat(taps), scale])
