"""A layer in int8: whole weights, and a gain for each input channel. The kernel fits its levels to each window."""

import torch
from torch import Tensor

_LARGEST_WEIGHT = 127
_TINY = 1e-12


def quantised(weight: Tensor, bias: Tensor, ranges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The whole weights, their bias, and the kernel's tables.

    weight: (outputs, channels, size, size). ranges: (3, channels), the input's least, most and mean.
    """
    reach, mean = ranges[:2].abs().amax(0).clamp(min=_TINY), ranges[2]
    # What a channel's input is divided by goes into its weights. Its whole range would starve the quiet channels'
    # weights of levels, and no division their inputs, so it gets a little.
    unit = (reach / reach.max()).pow(0.25).clamp(min=1 / 16)
    stretched = weight * unit[:, None, None]
    scale = (stretched.abs().amax((1, 2, 3)) / _LARGEST_WEIGHT).clamp(min=_TINY**2)
    whole = _rounded(stretched / scale[:, None, None, None])
    # The bias takes up what the weights' rounding does to the mean input.
    bias = bias + weight.sum((2, 3)) @ mean - scale * (whole.sum((2, 3)) @ (mean / unit))
    taps = weight.shape[2] * weight.shape[3]
    return whole, bias, torch.cat([unit.reciprocal().repeat(taps), scale, whole.sum((1, 2, 3))])


def _rounded(weight: Tensor) -> Tensor:
    """Neighbouring pixels are alike, so each channel's taps keep their sum: the largest remainders go up."""
    taps = weight.flatten(2)
    lower = taps.floor()
    remainders = taps - lower
    ranks = remainders.argsort(dim=2, descending=True, stable=True).argsort(dim=2)
    whole = lower + (ranks < remainders.sum(2, keepdim=True).round())
    return whole.clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT).view_as(weight)
