"""Writing an ONNX graph as arithmetic, for either of torch's exporters.

Only operators that mean the same in every opset from `LEAST_OPSET` are used.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import torch

LEAST_OPSET = 16
ONNX_TYPES = {
    torch.float32: 1,
    torch.uint8: 2,
    torch.int8: 3,
    torch.int16: 5,
    torch.int32: 6,
    torch.int64: 7,
    torch.bool: 9,
    torch.float16: 10,
    torch.float64: 11,
    torch.bfloat16: 16,
}

Operand: TypeAlias = "Value | float | Sequence[float]"
Body: TypeAlias = "Callable[..., Sequence[Value]]"


class Writer(Protocol):
    """Adds nodes to the exporter's graph, or to the body of the loop that is being written."""

    def node(self, kind: str, inputs: Sequence[Any], dtype: torch.dtype, **attributes: Any) -> Any:
        """Its one output. An attribute is an integer, a list of them, or a tensor."""

    def ranking(self, values: Any, count: Any) -> Any:
        """The second output of `TopK`, outside any loop."""

    def loop(self, inputs: Sequence[Any], carried: Sequence[torch.dtype], body: Body) -> "Value":
        """A `Loop` with one output. `body` takes and gives what ONNX's does."""


def _binary(kind: str, dtype: torch.dtype | None = None) -> Callable[["Value", Operand], "Value"]:
    return lambda value, other: value.apply(kind, value.like(other), dtype=dtype)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph. A number beside it takes its type."""

    writer: Writer
    handle: Any
    dtype: torch.dtype

    def apply(
        self, kind: str, *others: "Value", dtype: torch.dtype | None = None, **attributes: Any
    ) -> "Value":
        dtype, inputs = dtype or self.dtype, [each.handle for each in (self, *others)]
        return Value(self.writer, self.writer.node(kind, inputs, dtype, **attributes), dtype)

    def like(self, operand: Operand, dtype: torch.dtype | None = None) -> "Value":
        if isinstance(operand, Value):
            return operand
        tensor = torch.tensor(operand, dtype=dtype or self.dtype, device="cpu")
        return Value(self.writer, self.writer.node("Constant", [], tensor.dtype, value=tensor), tensor.dtype)

    def integers(self, operand: Operand) -> "Value":
        return self.like(operand, torch.int64)

    __add__, __sub__, __mul__, __truediv__ = _binary("Add"), _binary("Sub"), _binary("Mul"), _binary("Div")
    __and__, __or__, __matmul__ = _binary("And"), _binary("Or"), _binary("MatMul")
    __lt__, __le__ = _binary("Less", torch.bool), _binary("LessOrEqual", torch.bool)
    __gt__, __ge__ = _binary("Greater", torch.bool), _binary("GreaterOrEqual", torch.bool)
    equals, minimum, maximum = _binary("Equal", torch.bool), _binary("Min"), _binary("Max")

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __invert__(self) -> "Value":
        return self.apply("Not")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def to(self, dtype: torch.dtype) -> "Value":
        return self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=ONNX_TYPES[dtype])

    def clamp(self, low: Operand, high: Operand) -> "Value":
        return self.maximum(low).minimum(high)

    def where(self, condition: "Value", otherwise: Operand) -> "Value":
        return condition.apply("Where", self, self.like(otherwise), dtype=self.dtype)

    def cos_and_sin(self) -> tuple["Value", "Value"]:
        """Most releases of ONNX Runtime have no cosine of doubles."""
        half = (self * 0.5).apply("Sin")
        return half * half * -2 + 1, self.apply("Sin")

    def sum(self, axis: int) -> "Value":
        return self.apply("ReduceSum", self.integers([axis]), keepdims=0)

    def take(self, indices: Operand, axis: int = 0) -> "Value":
        return self.apply("Gather", self.integers(indices), axis=axis)

    def put(self, indices: "Value", values: "Value") -> "Value":
        """A copy of this vector, with the values at those places."""
        return self.apply("ScatterElements", indices, values)

    def head(self, count: "Value", axis: int = 0) -> "Value":
        return self.apply("Slice", self.integers([0]), count, self.integers([axis]))

    def unsqueeze(self, *axes: int) -> "Value":
        return self.apply("Unsqueeze", self.integers(axes))

    def scalar(self) -> "Value":
        return self.take(0)

    def join(self, *others: "Value", axis: int = 0) -> "Value":
        return self.apply("Concat", *others, axis=axis)

    def permute(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=list(axes))

    def _shape(self, sides: Sequence["Value | int"]) -> "Value":
        first, *others = (side if isinstance(side, Value) else self.integers([side]) for side in sides)
        return first.join(*others) if others else first

    def reshape(self, *sides: "Value | int") -> "Value":
        return self.apply("Reshape", self._shape(sides))

    def expand(self, *sides: "Value | int") -> "Value":
        return self.apply("Expand", self._shape(sides))

    def size(self, axis: int = 0) -> "Value":
        """A vector of one number. The older exporter would round arithmetic on scalars to float32."""
        return self.apply("Shape", dtype=torch.int64).take([axis])

    def count_up(self) -> "Value":
        """From 0 to below this size."""
        return self.integers(0).apply("Range", self.scalar(), self.integers(1))

    def places(self) -> "Value":
        """Where this vector is true."""
        return self.apply("NonZero", dtype=torch.int64).take(0)

    def ranking(self) -> "Value":
        """The places of this vector's numbers, largest first, and of equal ones the earlier."""
        return Value(self.writer, self.writer.ranking(self.handle, self.size().handle), torch.int64)

    def any(self) -> "Value":
        return self.to(torch.float32).sum(0) > 0


def stacked(count: Value, step: Callable[[Value], Value]) -> Value:
    """The results of steps 0 to `count`, which is 1 or more: with none, a runtime could not know their shape."""

    def body(number: Value, going: Value) -> list[Value]:
        return [going.apply("Identity"), step(number.unsqueeze(0))]

    return count.writer.loop([count.scalar().handle, count.like(True, torch.bool).handle], [], body)


def repeated(start: Value, going: Value, step: Callable[[Value], tuple[Value, Value]]) -> Value:
    """A vector after steps that each give whether to go on, and the next vector."""
    inputs = [start.integers(2**63 - 1).handle, going.handle, start.handle]
    return start.writer.loop(inputs, [start.dtype], lambda _, __, state: step(state))
