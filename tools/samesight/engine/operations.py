"""What the kernels can be asked to do. kernels/kernels.h says what each field means."""

from dataclasses import dataclass, field
from enum import IntEnum
from math import inf
from typing import NamedTuple

from samesight.engine.views import View

RANK = 6
Pair = tuple[int, int]

Kind = IntEnum(
    "Kind",
    "DIRECT WINOGRAD_2 WINOGRAD_4 DEPTHWISE MAXIMUM_POOL AVERAGE_POOL NEAREST BILINEAR "
    "SOFTMAX LAYER_NORM SUM TO_PAIRS ATTENTION COPY ADD SUBTRACT MULTIPLY DIVIDE PRELU",
    start=0,
)
Function = IntEnum(
    "Function",
    "IDENTITY CLIP LEAKY_RELU SIGMOID SWISH HARD_SIGMOID HARD_SWISH "
    "GELU GELU_BY_TANH TANH MISH EXP SQRT ZERO_FOR_NAN TO_BF16",
    start=0,
)


class Activation(NamedTuple):
    function: Function = Function.IDENTITY
    alpha: float = 0
    beta: float = 0


class Window(NamedTuple):
    size: Pair = (1, 1)
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    padding: Pair = (0, 0)
    """Above and to the left. The output's size says how much there is on the other sides."""


@dataclass(frozen=True)
class Operation:
    kind: Kind
    output: View
    input: View
    other: View | None = None
    bias: View | None = None
    residual: View | None = None
    window: Window = field(default_factory=Window)
    activation: Activation = field(default_factory=Activation)
    bounds: tuple[float, float] = (-inf, inf)
    epsilon: float = 0
    factor: float = 1
    feeds_next: bool = False
    follows_relu: bool = False
    in_pairs: bool = False

    @property
    def views(self) -> tuple[View | None, ...]:
        return self.output, self.input, self.other, self.bias, self.residual
