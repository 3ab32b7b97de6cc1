"""A layer's weights as int8 codes, rounded so that its output changes least on the calibration images."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.onnx_tools.int8.calibration import Moments
from samesight.onnx_tools.int8.grids import Grid
from samesight.onnx_tools.int8.network import Layer

# Added to the covariance's diagonal, as a part of its mean, since some images show only some of its directions.
_DAMPING = 0.03
_BLOCK = 64
# Half of what an int32 holds, which leaves the rest to the products.
_LARGEST_BIAS = 2**30
_TINY = 1e-20
_TWO_BITS = 4


class Rounded(NamedTuple):
    codes: Array
    """int8, shaped as `Layer.weights`. They are for an input that is divided by its grid's factors."""
    scales: Array
    """(outputs,)."""
    bias: Array | None
    """With the mean error of the weights' rounding taken out."""
    int8_bias: Array | None
    """With that of the input's rounding taken out too."""


class Rounding(NamedTuple):
    """Of a whole network."""

    grids: Mapping[str, Grid]
    weights: Mapping[str, Rounded]


def _input_factors(layer: Layer, grid: Grid) -> Array:
    """The factor of the channel that each weight meets, to broadcast against `Layer.weights`."""
    factors = np.resize(grid.factors, (layer.groups, layer.weights.shape[1]))
    if layer.groups > 1:
        factors = factors.repeat(len(layer.weights) // layer.groups, axis=0)
    return factors.reshape(*factors.shape, *[1] * (layer.weights.ndim - 2))


def needs_factors(layer: Layer, grid: Grid) -> bool:
    """Whether its input's channels are so unlike that weights which do not take up their factors lose two bits."""
    factors = np.broadcast_to(_input_factors(layer, grid), layer.weights.shape).reshape(
        len(layer.weights), -1
    )
    sizes = np.abs(layer.weights).reshape(factors.shape)
    plain = sizes.max(axis=1) * np.sqrt(np.square(factors).mean(axis=1))
    return bool(np.median(plain / (sizes * factors).max(axis=1).clip(_TINY)) > _TWO_BITS)


def rounded(layer: Layer, grid: Grid, moments: Moments, input_errors: Array | float, bits: int) -> Rounded:
    """grid, input_errors: those of its input."""
    highest, groups = 2 ** (bits - 1) - 1, layer.groups
    factors = np.broadcast_to(_input_factors(layer, grid), layer.weights.shape)
    factors = factors.reshape(groups, len(layer.weights) // groups, -1)[:, 0]
    weights = layer.weights.reshape(groups, -1, factors.shape[1]) * factors[:, None]
    scales = np.maximum(np.abs(weights).max(axis=2) / highest, _TINY)
    if layer.bias is not None:
        scales = np.maximum(scales, np.abs(layer.bias).reshape(groups, -1) / grid.scale / _LARGEST_BIAS)
    exact, mean = weights / scales[..., None], moments.first / max(moments.count, 1) / factors
    if moments.second is None:
        codes = exact.round()
    else:
        second = moments.second / (
            max(moments.count, 1) * factors[:, :, None] * factors[:, None].astype(float)
        )
        if layer.bias is not None:
            second -= mean[:, :, None] * mean[:, None]
        codes = rounded_together(exact, second, highest)
    stored = codes.astype(np.int8).reshape(layer.weights.shape), scales.ravel().astype(np.float32)
    if layer.bias is None:
        return Rounded(*stored, None, None)
    bias = layer.bias + (scales * np.einsum("goi,gi->go", exact - codes, mean)).ravel()
    errors = np.resize(input_errors, (groups, layer.weights.shape[1])).repeat(
        layer.weights[0, 0].size, axis=1
    )
    int8_bias = bias - grid.scale * (scales * np.einsum("goi,gi->go", codes, errors)).ravel()
    return Rounded(*stored, bias.astype(np.float32), int8_bias.astype(np.float32))


def rounded_together(exact: Array, covariance: Array, highest: int) -> Array:
    """Each column makes up for the errors of those rounded before it, as in GPTQ.

    exact: (groups, outputs, width), in steps. covariance: (groups, width, width), of what they multiply.
    """
    width = exact.shape[2]
    variance = np.einsum("gii->g", covariance)[:, None, None] / width
    try:
        lower = np.linalg.cholesky(
            covariance / variance.clip(_TINY) * (variance > _TINY) + _DAMPING * np.eye(width)
        )
    except np.linalg.LinAlgError:
        # An input that hardly varies has a covariance of rounding errors.
        return np.asarray(exact.round())
    carried = (lower / np.einsum("gii->gi", lower)[:, None]).transpose(0, 2, 1).astype(np.float32)
    columns = np.ascontiguousarray(exact.transpose(0, 2, 1), np.float32)
    codes, errors = np.zeros_like(columns), np.zeros_like(columns)
    for end in range(width, 0, -_BLOCK):
        start = max(end - _BLOCK, 0)
        wanted = columns[:, start:end] + carried[:, start:end, end:] @ errors[:, end:]
        for at in range(end - 1, start - 1, -1):
            near = carried[:, at, None, at + 1 : end] @ errors[:, at + 1 : end]
            codes[:, at] = (wanted[:, at - start] + near[:, 0]).round().clip(-highest, highest)
            errors[:, at] = columns[:, at] - codes[:, at]
    return codes.transpose(0, 2, 1)
