"""The model with its norms folded and its weights packed for a target.

The packed weights, or constants, are inputs of the compiled program and not a part of it. So one program serves every
checkpoint of an architecture, and new weights need no compiler.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detectors.compiler.quantisation import quantised
from detectors.compiler.target import FEATURE_TYPES, Target
from detectors.config.schema import NORM_GROUPS, Config
from detectors.kernels import binding
from detectors.kernels.binding import Method
from detectors.model.base import DetectionModel
from detectors.model.building import skeleton
from detectors.model.layers import NORM_EPSILON, Conv, Linear, chosen_products, layers_of, with_residual
from detectors.operators import convolution
from detectors.operators.group_norm import group_norm

# Below this, Winograd's transforms cost more than the products that they save.
_LEAST_WINOGRAD_CHANNELS = 32
_PIXEL_CHANNELS = 3
_NEVER_QUANTISED = ("backbone.bottom_up.stem", "backbone.bottom_up.res2", "backbone.fpn_")
_LEVELS = "backbone.fpn_output"


def is_quantised(name: str, layer: Conv) -> bool:
    """At int8. Those left out would be most of the error, and are thin, or quick by Winograd's method."""
    return not layer.exact and layer.groups == 1 and not name.startswith(_NEVER_QUANTISED)


class Lowered(nn.Module):
    """Takes a layer's place, with the constants that are bound to it."""

    def __init__(self, layer: Conv, target: Target) -> None:
        super().__init__()
        self.target, self.dtype = target, FEATURE_TYPES[target.precision]
        self.relu, self.coarse_residual = layer.relu, layer.coarse_residual
        self.output_dtype = torch.float32 if layer.exact else self.dtype
        self.has_group_norm = layer.has_group_norm
        self.constants: Sequence[Tensor] = ()
        """What `pack` gave, and then a group norm's weight and bias."""

    def pack(self, weight: Tensor, bias: Tensor, ranges: Tensor | None) -> list[Tensor]:
        """The constants, from a folded kernel and, for int8, its input's ranges."""
        raise NotImplementedError

    def convolved(self, x: Tensor, residual: Tensor | None, relu: bool, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError

    def normalised(self, x: Tensor, residual: Tensor | None) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.has_group_norm:
            return self.normalised(self.convolved(x, None, False, torch.float32), residual)
        return self.convolved(x, residual, self.relu, self.output_dtype)


def _nhwc(features: Tensor | None) -> Tensor | None:
    return None if features is None else features.permute(0, 2, 3, 1)


def _group_width(layer: Conv) -> int | None:
    """The least that holds whole groups and suits the kernel, if any does."""
    shape = (layer.size, layer.stride, layer.padding)
    widths = (width for width in convolution.GROUP_WIDTHS if not width % (layer.channels // layer.groups))
    is_grouped = layer.groups > 1 and layer.channels == layer.outputs
    return next(
        (width for width in widths if is_grouped and convolution.suits_groups(layer.outputs, width, *shape)),
        None,
    )


def _widened(weight: Tensor, width: int) -> Tensor:
    """A grouped kernel as one of wider groups, with zeros where an output does not see an input."""
    outputs, narrow = weight.shape[:2]
    if narrow == width:
        return weight
    rows = torch.arange(outputs)
    wide = weight.new_zeros(outputs, width // narrow, *weight.shape[1:])
    wide[rows, rows % width // narrow] = weight
    return wide.flatten(1, 2)


class OwnConv(Lowered):
    def __init__(self, layer: Conv, target: Target, quantises: bool) -> None:
        super().__init__(layer, target)
        self.quantises = quantises
        shape = (layer.channels, layer.size, layer.stride, layer.padding)
        if width := _group_width(layer):
            method, shape = Method.GROUPED, (width, *shape[1:])
        elif self.quantises:
            method = Method.BYTES
        elif convolution.suits_winograd(*shape) and layer.channels >= _LEAST_WINOGRAD_CHANNELS:
            # At bf16 too: a quarter of the products in float32 is less work than all of them at twice the rate.
            method = Method.WINOGRAD
        elif target.precision == "bf16" and not layer.exact and layer.channels != _PIXEL_CHANNELS:
            method = Method.BFLOAT16
        else:
            method = Method.FLOAT
        if binding.instructions() < convolution.NEEDS.get(method, 0):
            method = Method.FLOAT
        self.filter = [int(method), layer.outputs, *shape]

    def pack(self, weight: Tensor, bias: Tensor, ranges: Tensor | None) -> list[Tensor]:
        tables: list[Tensor] = []
        if self.quantises:
            assert ranges is not None
            weight, bias, *tables = quantised(weight, bias, ranges)
        return [convolution.pack(self.filter, _widened(weight, self.filter[2])), bias.clone(), *tables]

    def convolved(self, x: Tensor, residual: Tensor | None, relu: bool, dtype: torch.dtype) -> Tensor:
        result: Tensor = convolution.convolve(
            _nhwc(x),
            *self.constants[:2],
            self.constants[2] if self.quantises else None,
            _nhwc(residual),
            self.filter,
            int(self.coarse_residual),
            relu,
            binding.TYPES[dtype],
        )
        return result.permute(0, 3, 1, 2)

    def normalised(self, x: Tensor, residual: Tensor | None) -> Tensor:
        result: Tensor = group_norm(
            *(_nhwc(x), *self.constants[-2:], NORM_GROUPS, NORM_EPSILON),
            *(_nhwc(residual), int(self.coarse_residual), self.relu, binding.TYPES[self.output_dtype]),
        )
        return result.permute(0, 3, 1, 2)


class TorchConv(Lowered):
    def __init__(self, layer: Conv, target: Target) -> None:
        super().__init__(layer, target)
        self.stride, self.padding, self.groups = layer.stride, layer.padding, layer.groups
        self.linear = isinstance(layer, Linear)
        # A product comes in the type of its factors, so half precision would round an exact layer's results.
        self._factor_dtype = torch.float32 if layer.exact else self.dtype

    def pack(self, weight: Tensor, bias: Tensor, ranges: Tensor | None) -> list[Tensor]:
        """The bias stays float32, and is added in the kernel that the compiler fuses after the product."""
        device = self.target.device
        return [
            weight.permute(0, 2, 3, 1).to(device, self._factor_dtype, copy=True).contiguous(),
            bias.to(device, copy=True),
        ]

    def convolved(self, x: Tensor, residual: Tensor | None, relu: bool, dtype: torch.dtype) -> Tensor:
        weight, bias = self.constants[:2]
        x = x.to(self._factor_dtype)
        if self.linear:
            x = F.linear(x.permute(0, 2, 3, 1).flatten(1), weight.flatten(1))[..., None, None]
        else:
            x = F.conv2d(x, weight.permute(0, 3, 1, 2), None, self.stride, self.padding, groups=self.groups)
        x = with_residual(x + bias[:, None, None], residual, self.coarse_residual)
        return (F.relu(x) if relu else x).to(dtype)

    def normalised(self, x: Tensor, residual: Tensor | None) -> Tensor:
        weight, bias = self.constants[-2:]
        x = with_residual(
            F.group_norm(x, NORM_GROUPS, weight, bias, NORM_EPSILON), residual, self.coarse_residual
        )
        return (F.relu(x) if self.relu else x).to(self.output_dtype)

    def chosen_outputs(self, x: Tensor, chosen: Tensor) -> Tensor:
        weight, bias = self.constants
        return chosen_products(x, weight, bias, chosen)


def _lowered(name: str, layer: Conv, target: Target) -> Lowered:
    if target.convolutions == "own":
        return OwnConv(layer, target, target.precision == "int8" and is_quantised(name, layer))
    return TorchConv(layer, target)


class Lowering:
    """`model` runs once constants are bound. They are a list for each layer, by the layer's name."""

    def __init__(self, config: Config, target: Target, kept: Collection[str] = ()) -> None:
        """kept: layers that are in fp32, whatever the target's precision."""
        self.config, self.target, self.kept = config, target, frozenset(kept)
        self.model = skeleton(config)
        self.layers: dict[str, Lowered] = {
            name: _lowered(name, layer, replace(target, precision="fp32") if name in kept else target)
            for name, layer in layers_of(self.model).items()
        }
        # RoIAlign reads all the levels as one type.
        levels = [lowered for name, lowered in self.layers.items() if name.startswith(_LEVELS)]
        if len({level.dtype for level in levels}) > 1:
            for level in levels:
                level.output_dtype = torch.float32
        for name, lowered in self.layers.items():
            self.model.set_submodule(name, lowered)

    def pack_layer(self, name: str, layer: Conv, ranges: Mapping[str, Tensor]) -> list[Tensor]:
        weight, bias = layer.folded()
        constants = self.layers[name].pack(weight.cpu(), bias.cpu(), ranges.get(name))
        if isinstance(layer.norm, nn.GroupNorm):
            constants += [
                each.to(self.target.device, torch.float32, copy=True) for each in layer.norm.parameters()
            ]
        return constants

    def pack(self, model: DetectionModel, ranges: Mapping[str, Tensor]) -> dict[str, list[Tensor]]:
        return {name: self.pack_layer(name, layer, ranges) for name, layer in layers_of(model).items()}

    def bind(self, constants: Mapping[str, Sequence[Tensor]]) -> DetectionModel:
        for name, layer in self.layers.items():
            layer.constants = constants.get(name, ())
        return self.model
