"""The tensors of a graph under construction. Each knows its shape and how it is computed."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from samesight import SamesightError

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
Item = TypeVar("Item")

MOST_AXES = 8
MOST_ELEMENTS = 2**30
# A free batch size is a prime above every real size. Shape arithmetic is then that of integers,
# and a size depends on the batch exactly if it is a multiple of this.
BATCH = 4_294_967_311


@dataclass(eq=False)
class Value:
    """A constant if it has an `array`, else a graph input or the last output of an ONNX operator."""

    shape: Shape
    operator: str = ""
    inputs: tuple["Value", ...] = field(default=(), repr=False)
    attributes: dict[str, Any] = field(default_factory=dict)
    array: Array | None = None
    label: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, index: int) -> int:
        if not -self.rank <= index < self.rank:
            raise SamesightError(f"a tensor of shape {self.shape} has no axis {index}. Correct the axis.")
        return index % self.rank


def constant(array: npt.ArrayLike, dtype: npt.DTypeLike = np.float32) -> Value:
    converted = np.asarray(array, dtype)
    return Value(converted.shape, array=converted)


def integers(numbers: npt.ArrayLike) -> Value:
    return constant(numbers, np.int64)


def node(operator: str, inputs: Sequence[Value], shape: Iterable[int], **attributes: Any) -> Value:
    return Value(checked_shape(shape), operator, tuple(inputs), attributes)


def checked_shape(sizes: Iterable[int]) -> Shape:
    shape = tuple(map(int, sizes))
    count = math.prod(shape)
    if any(size < 1 for size in shape):
        raise SamesightError(f"a tensor of shape {shape} is empty. Check the input's shape.")
    if len(shape) > MOST_AXES or (count // BATCH if is_free(count) else count) > MOST_ELEMENTS:
        raise SamesightError(
            f"a tensor of shape {shape} is over the limit of {MOST_AXES} axes and {MOST_ELEMENTS:,} elements. "
            "Use a smaller input."
        )
    return shape


def is_free(size: int) -> bool:
    return size != 0 and size % BATCH == 0


def require_fixed(*sizes: int) -> None:
    """For an operation that mixes or counts along these axes. The import then starts again with a fixed batch."""
    if any(map(is_free, sizes)):
        raise SamesightError("it depends on the batch size. Give the input's whole shape.")


def in_dependency_order(roots: Iterable[Item], sources: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """The roots and all that they need, each after its sources. Networks are too deep for recursion."""
    done: dict[Item, None] = {}
    for root in roots:
        trail: dict[Item, Iterator[Item]] = {root: iter(sources(root))}
        while trail:
            current = next(reversed(trail))
            source = next((item for item in trail[current] if item not in done), None)
            if source is None:
                done[trail.popitem()[0]] = None
            elif source in trail:
                raise SamesightError(f"{source!r} depends on itself. Export the model without loops.")
            else:
                trail[source] = iter(sources(source))
    return list(done)
