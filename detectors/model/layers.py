"""The layers that have weights. Each is a convolution at heart, which is all that the compiler needs to know."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detectors.config.schema import NORM_GROUPS, Norm

NORM_EPSILON = 1e-5


class FrozenNorm(nn.Module):
    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name, start in (("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)):
            self.register_buffer(name, torch.full((channels,), start))

    def forward(self, x: Tensor) -> Tensor:
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=NORM_EPSILON)


def with_residual(x: Tensor, residual: Tensor | None, coarse: bool) -> Tensor:
    if residual is None:
        return x
    return x + (F.interpolate(residual, scale_factor=2.0) if coarse else residual)


def chosen_products(x: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor) -> Tensor:
    """(N, 1, H, W) float32: of a 1x1 convolution, only the output channel that `chosen` names for each of N."""
    own = weight.flatten(1)[chosen, :, None, None].float()
    return (x.float() * own).sum(1, keepdim=True) + bias[chosen, None, None, None]


class Conv(nn.Module):
    """Convolution, norm or bias, residual and ReLU, on (N, C, H, W).

    coarse_residual: the residual has half the height and width.
    exact: its outputs are scores or offsets, which are float32 at every precision.
    """

    def __init__(
        self,
        channels: int,
        outputs: int,
        size: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        norm: Norm = False,
        relu: bool = False,
        coarse_residual: bool = False,
        exact: bool = False,
    ) -> None:
        super().__init__()
        self.channels, self.outputs, self.size, self.stride, self.padding = (
            channels,
            outputs,
            size,
            stride,
            size // 2,
        )
        self.relu, self.coarse_residual, self.exact = relu, coarse_residual, exact
        self.groups, self.has_group_norm = groups, norm == "GN"
        self.weight = nn.Parameter(torch.empty(outputs, channels // groups, size, size), requires_grad=False)
        self.norm: FrozenNorm | nn.GroupNorm | None = None
        if self.has_group_norm:
            self.norm = nn.GroupNorm(NORM_GROUPS, outputs, NORM_EPSILON).requires_grad_(False)
        elif norm:
            self.norm = FrozenNorm(outputs)
        self.bias = None if norm else nn.Parameter(torch.zeros(outputs), requires_grad=False)

    @property
    def depth(self) -> int:
        """How many products make one output."""
        return self.channels // self.groups * self.size**2

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        """The weight as (outputs, a group's channels, size, size), and the bias."""
        return self.weight, self.bias

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel in float32, with a batch norm in it. A group norm depends on the input, and stays outside."""
        weight, bias = self.kernel()
        if not isinstance(self.norm, FrozenNorm):
            return weight.float(), (weight.new_zeros(self.outputs) if bias is None else bias).float()
        scale = self.norm.weight.float() * (self.norm.running_var.float() + NORM_EPSILON).rsqrt()
        return weight * scale.view(-1, 1, 1, 1), self.norm.bias - self.norm.running_mean * scale

    def product(self, x: Tensor) -> Tensor:
        return F.conv2d(x, *self.kernel(), self.stride, self.padding, groups=self.groups)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = self.product(x.to(self.weight.dtype))
        # With channels last, torch's group norm sums plain squares, and loses two digits.
        x = x.contiguous() if self.has_group_norm else x
        x = with_residual(self.norm(x) if self.norm else x, residual, self.coarse_residual)
        x = F.relu(x) if self.relu else x
        return x.float() if self.exact else x

    def chosen_outputs(self, x: Tensor, chosen: Tensor) -> Tensor:
        return chosen_products(x, *self.folded(), chosen)


class Linear(Conv):
    """From (N, channels, size, size) to (N, outputs, 1, 1)."""

    def __init__(
        self, channels: int, outputs: int, size: int = 1, *, relu: bool = False, exact: bool = False
    ):
        super().__init__(channels, outputs, size, relu=relu, exact=exact)
        self.padding = 0
        self.weight = nn.Parameter(self.weight.flatten(1), requires_grad=False)

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        return self.weight.reshape(self.outputs, self.channels, self.size, self.size), self.bias

    def product(self, x: Tensor) -> Tensor:
        return F.linear(x.flatten(1), self.weight, self.bias)[..., None, None]


class Doubling(Conv):
    """A 2x2 transposed convolution of stride 2. A pixel's four results stay in its channels, one after another."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__(channels, 4 * outputs, relu=True)
        self.weight = nn.Parameter(torch.empty(channels, outputs, 2, 2), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        assert self.bias is not None
        return self.weight.permute(2, 3, 1, 0).reshape(self.outputs, self.channels, 1, 1), self.bias.repeat(4)


class WideDoubling(Conv):
    """As `Doubling`, for a 4x4 kernel with a padding of 1. That is a 3x3 convolution for each of the four results."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__(channels, 4 * outputs, 3, exact=True)
        self.weight = nn.Parameter(torch.empty(channels, outputs, 4, 4), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        assert self.bias is not None
        # Mirrored and with a border of zeros, its odd taps make a pixel's first result and its even ones the second.
        taps = F.pad(self.weight.flip(2, 3), (1, 1, 1, 1)).transpose(0, 1)
        return torch.cat([taps[..., y::2, x::2] for y in (1, 0) for x in (1, 0)]), self.bias.repeat(4)


def layers_of(model: nn.Module) -> dict[str, Conv]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, Conv)}
