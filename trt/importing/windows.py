"""Convolutions, pooling and matrix products, on tensors with channels first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from samesight import SamesightError
from trt.importing.values import Value, node, require_fixed


@dataclass(frozen=True)
class Window:
    """One number for each spatial axis. `before` and `after` are the padding."""

    kernel: Sequence[int]
    strides: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    dilations: Sequence[int]

    def __post_init__(self) -> None:
        lengths = {len(part) for part in (self.kernel, self.strides, self.before, self.after, self.dilations)}
        if len(lengths) > 1 or not self.kernel:
            raise SamesightError("its kernel, strides and padding differ in their axes. Correct them.")
        if min(*self.kernel, *self.strides, *self.dilations) < 1 or min(*self.before, *self.after) < 0:
            raise SamesightError("its kernel, stride, dilation or padding is too small. Correct it.")

    @property
    def spans(self) -> list[int]:
        return [step * (size - 1) + 1 for size, step in zip(self.kernel, self.dilations, strict=True)]

    def positions(self, x: Value) -> list[int]:
        counts = [
            (size + before + after - span) // stride + 1
            for size, span, stride, before, after in self._axes(x)
        ]
        if min(counts) < 1:
            raise SamesightError(
                f"its {tuple(self.spans)} window does not fit in shape {x.shape}. Use a larger input."
            )
        return counts

    def transposed_positions(self, x: Value) -> list[int]:
        return [
            stride * (size - 1) + span - before - after for size, span, stride, before, after in self._axes(x)
        ]

    def attributes(self) -> dict[str, Any]:
        return {"kernel_shape": self.kernel, "strides": self.strides, "pads": [*self.before, *self.after]}

    def _axes(self, x: Value) -> list[tuple[int, int, int, int, int]]:
        if x.rank != len(self.kernel) + 2:
            raise SamesightError(
                f"it needs {len(self.kernel) + 2} axes, and gets shape {x.shape}. Check the input's shape."
            )
        require_fixed(*x.shape[1:])
        return list(zip(x.shape[2:], self.spans, self.strides, self.before, self.after, strict=True))


def convolve(x: Value, weights: Sequence[Value], window: Window, groups: int) -> Value:
    """weights: the filters, (outputs, inputs / groups, *kernel), then the bias if there is one."""
    outputs, inputs = weights[0].shape[:2]
    shape = (x.shape[0], outputs, *window.positions(x))
    if inputs * groups != x.shape[1] or outputs % groups:
        raise _channels_differ(inputs * groups, x)
    return node("Conv", [x, *weights], shape, group=groups, dilations=window.dilations, **window.attributes())


def deconvolve(x: Value, weights: Sequence[Value], window: Window, groups: int) -> Value:
    """weights: the filters, (inputs, outputs / groups, *kernel), then the bias if there is one."""
    inputs, outputs = weights[0].shape[:2]
    shape = (x.shape[0], outputs * groups, *window.transposed_positions(x))
    if inputs != x.shape[1] or inputs % groups:
        raise _channels_differ(inputs, x)
    attributes = window.attributes()
    return node("ConvTranspose", [x, *weights], shape, group=groups, dilations=window.dilations, **attributes)


def pool(operator: str, x: Value, window: Window, **attributes: Any) -> Value:
    shape = (*x.shape[:2], *window.positions(x))
    if any(max(pads) >= size for size, *pads in zip(window.kernel, window.before, window.after, strict=True)):
        raise SamesightError("its padding is as large as its kernel. Correct the padding.")
    return node(operator, [x], shape, **window.attributes(), **attributes)


def dense(x: Value, weights: Sequence[Value]) -> Value:
    """x: (rows, inputs). weights: the matrix, (outputs, inputs), then the bias if there is one."""
    outputs, inputs = weights[0].shape
    if x.shape[1:] != (inputs,):
        raise _channels_differ(inputs, x)
    return node("Gemm", [x, *weights], (x.shape[0], outputs), transB=1)


def _channels_differ(expected: int, x: Value) -> SamesightError:
    return SamesightError(
        f"its weights are for {expected} channels, and it gets {x.shape[1]}. Check the input's shape and order."
    )
