"""A model's inputs and outputs, and the shapes that an engine takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from samesight import SamesightError
from samesight.plugin import explained
from trt.importing.names import unknown_name

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Node:
    """What is left out comes from the model.

    shape: with or without the batch axis. None or -1 is an axis of any length.
    min_shape, max_shape: for an input, the range that the engine is built for. `shape` is then the usual one.
    """

    name: str
    shape: Sequence[int | None] | None = None
    dtype: Any = None
    min_shape: Sequence[int] | None = None
    max_shape: Sequence[int] | None = None


class Range(NamedTuple):
    """One input's part of an optimisation profile."""

    least: Shape
    usual: Shape
    most: Shape

    def holds(self, shape: Shape) -> bool:
        return len(shape) == len(self.most) and all(
            low <= length <= high for low, length, high in zip(self.least, shape, self.most, strict=True)
        )


def as_nodes(given: Any, argument: str) -> list[Node]:
    """From nodes, names, or dicts or tuples of a node's fields."""
    listed = [given] if isinstance(given, str | Node | Mapping) else given or []
    with explained(f"{argument} is {given!r:.80}", "Give a list of trt.Node or of names."):
        nodes = [_as_node(each) for each in listed]
    if len({node.name for node in nodes}) < len(nodes):
        raise SamesightError(f"{argument} names a node twice. Keep one.")
    return nodes


def _as_node(given: Any) -> Node:
    if not isinstance(given, Node):
        given = (
            Node(**given)
            if isinstance(given, Mapping)
            else Node(*([given] if isinstance(given, str) else given))
        )
    shape = given.shape and tuple(None if length in (None, -1) else int(length) for length in given.shape)
    if any(length is not None and length < 1 for length in shape or ()):
        raise ValueError("a length is 1 or more, or None")
    return Node(
        given.name,
        shape,
        None if given.dtype is None else np.dtype(given.dtype),
        given.min_shape,
        given.max_shape,
    )


def find(nodes: Iterable[Node], name: str, kind: str) -> Node:
    by_name = {node.name: node for node in nodes}
    if name not in by_name:
        raise unknown_name(kind, name, by_name)
    return by_name[name]


def narrowed(own: Node, given: Node) -> Node:
    """The model's node, with what the caller says of it. That must not contradict the model."""
    if given.dtype is not None and given.dtype != own.dtype:
        raise SamesightError(
            f"{own.name} is {own.dtype} in the model, not {given.dtype}. Leave out its dtype."
        )
    if own.shape is None:
        return replace(given, dtype=own.dtype)
    shape, least, most = (_within(own, each) for each in (given.shape, given.min_shape, given.max_shape))
    return Node(own.name, shape or own.shape, own.dtype, least or own.min_shape, most or own.max_shape)


def _within(own: Node, shape: Sequence[int | None] | None) -> Any:
    if shape is None or own.shape is None:
        return None
    whole = (None, *shape) if len(shape) == len(own.shape) - 1 else tuple(shape)
    # A batch of another length is run in parts.
    if len(whole) != len(own.shape) or any(
        a and b and a != b for a, b in zip(whole[1:], own.shape[1:], strict=True)
    ):
        raise SamesightError(
            f"{own.name} is {described(own.shape)} in the model, not {described(shape)}. Leave out its shape."
        )
    return tuple(fixed or free for fixed, free in zip(own.shape, whole, strict=True))


def described(shape: Sequence[int | None]) -> str:
    return f"[{', '.join(str('?' if length is None else length) for length in shape)}]"
