"""Tensors as strided views of buffers, so that a slice, a transposition and most reshapes move nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from samesight.base.arrays import Array

Shape = tuple[int, ...]
Order = Sequence[int]
"""Axes, from the one with the longest stride to the dense one."""


@dataclass(eq=False)
class Buffer:
    """Floats. Those with neither a name nor an array lie in the arena."""

    size: int
    name: str | None = None
    """Of the dense tensor that it is, which is given to the kernels or taken from them at each run."""
    array: Array | None = None


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def dense(cls, shape: Shape, order: Order | None = None, buffer: Buffer | None = None) -> "View":
        order = list(order or range(len(shape)))
        strides = [
            prod(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))
        ]
        return cls(buffer or Buffer(prod(shape)), shape, tuple(strides))

    @classmethod
    def of(cls, array: Array) -> "View":
        return cls.dense(array.shape, buffer=Buffer(array.size, array=array))

    @property
    def order(self) -> list[int]:
        """Axes whose stride says nothing come first."""
        return sorted(range(len(self.shape)), key=lambda axis: (self._moves(axis), -abs(self.strides[axis])))

    @property
    def is_inside(self) -> bool:
        reaches = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        return first >= 0 and first + sum(map(abs, reaches)) < self.buffer.size

    def _moves(self, axis: int) -> bool:
        return self.shape[axis] > 1 and self.strides[axis] != 0

    def is_dense_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == 1

    def is_same_as(self, other: "View") -> bool:
        return (self.buffer, self.shape, self.offset) == (other.buffer, other.shape, other.offset) and all(
            length == 1 or own == others
            for length, own, others in zip(self.shape, self.strides, other.strides, strict=True)
        )

    def transposed(self, axes: Order) -> "View":
        return replace(
            self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes)
        )

    def with_last(self, axis: int) -> "View":
        return self.transposed(last(axis, range(len(self.shape))))

    def sliced(self, axis: int, indices: range) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(indices), strides[axis] * indices.step
        offset = self.offset + indices.start * self.strides[axis]
        return View(self.buffer, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Shape) -> "View":
        strides = [0 if length == 1 else step for length, step in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))

    def reshaped(self, shape: Shape) -> "View | None":
        """None if that takes a copy."""
        (merged,) = collapsed([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides, left, step = [], 1, 1
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, step = runs.pop()
            if left % length:
                return None
            strides.append(step)
            left, step = left // length, step * length
        return replace(self, shape=shape, strides=tuple(reversed(strides)))

    def split(self, shape: Shape) -> "View":
        """With axes cut into several, or axes of length 1 added or dropped, which never takes a copy."""
        view = self.reshaped(shape)
        assert view is not None
        return view


def last(axis: int, order: Order) -> list[int]:
    axis %= len(order)
    return [*(other for other in order if other != axis), axis]


def collapsed(views: Sequence[View], axes: range | None = None) -> list[View]:
    """Views with as few of these axes as they all allow: none of length 1, and neighbours merged."""
    axes = range(len(views[0].shape)) if axes is None else axes
    lengths: list[int] = []
    steps: list[list[int]] = []
    for axis in (axis for axis in axes if views[0].shape[axis] > 1):
        length, own = views[0].shape[axis], [view.strides[axis] for view in views]
        if steps and steps[-1] == [step * length for step in own]:
            lengths[-1] *= length
            steps[-1] = own
        else:
            lengths.append(length)
            steps.append(own)
    return [
        replace(
            view,
            shape=(*view.shape[: axes.start], *lengths, *view.shape[axes.stop :]),
            strides=(*view.strides[: axes.start], *(own[at] for own in steps), *view.strides[axes.stop :]),
        )
        for at, view in enumerate(views)
    ]
