"""Collects the operations for a graph, and knows where each of its tensors lies."""

from collections.abc import Callable, Hashable, MutableMapping
from math import ceil, prod

import numpy as np

from samesight.base.arrays import Array
from samesight.engine.binding import Instructions
from samesight.engine.graph import Graph
from samesight.engine.homes import find_homes
from samesight.engine.operations import RANK, Activation, Function, Kind, Operation
from samesight.engine.views import Buffer, Order, Shape, View, collapsed, last

Weights = MutableMapping[Hashable, Array]
_WORTH_A_TASK = 1024
# A row this short takes longer to start than to do, so its columns are done one by one.
_SHORT_ROW = 3


class Unsupported(Exception):
    """No kernel takes this form of a node."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


class Builder:
    def __init__(self, graph: Graph, instructions: Instructions, weights: Weights, in_bf16: bool) -> None:
        """weights: those that are packed, which programs for all sizes of input share."""
        self.graph, self.instructions, self._weights = graph, instructions, weights
        self.has_pairs = in_bf16 and instructions.has_pairs
        """Whether products may multiply pairs of bf16 values. Those that would gain nothing stay in fp32."""
        self.emulates_bf16 = in_bf16 and not self.has_pairs
        """Whether every product multiplies floats that were rounded to bf16."""
        self.operations: list[Operation] = []
        self.views: dict[str, View] = {}
        """Of the tensors that the kernels have computed, or have been given."""
        self.named: dict[str, View] = {}
        self._homes, self._reserved = find_homes(graph), dict[str, View]()
        self._paired: dict[View, View] = {}

    def stored(self, key: Hashable, make: Callable[[], Array]) -> View:
        array = self._weights.get(key)
        if array is None:
            array = self._weights[key] = np.require(make(), np.float32, ("C", "A"))
        return View.of(array)

    def fixed(self, values: object) -> View:
        return View.of(np.array(values, np.float32, order="C"))

    def view(self, name: str) -> View:
        require(self.graph.is_floats(name))
        if constant := self.graph.constants.get(name):
            return self.stored(constant.key, constant.load)
        return self.views.get(name) or self.views.setdefault(name, self.outside(name))

    def factor(self, name: str) -> View:
        """The tensor as a product takes it."""
        view = self.view(name)
        if not self.emulates_bf16:
            return view
        rounded = View.dense(view.shape, view.order)
        self.elementwise(Kind.COPY, rounded, view, activation=Activation(Function.TO_BF16))
        return rounded

    def paired(self, view: View) -> View:
        """Its last axis as pairs of bf16 values, made once. No `require` may follow, which could undo that."""
        if view not in self._paired:
            pairs = self._paired[view] = View.dense((*view.shape[:-1], ceil(view.shape[-1] / 2)))
            self.emit(Operation(Kind.TO_PAIRS, pairs, self.dense_along(view, -1), in_pairs=True))
        return self._paired[view]

    def outside(self, name: str) -> View:
        """The tensor as Python has it."""
        shape = self.graph.shapes[name]
        return self.named.setdefault(name, View.dense(shape, buffer=Buffer(prod(shape), name)))

    def export(self, name: str) -> None:
        if name in self.views:
            self.copy(self.views[name], self.outside(name))
            self.views[name] = self.outside(name)

    def allocate(self, name: str, order: Order) -> View:
        """Room for a tensor, in this order if it has a choice. Its last axis is dense in any case."""
        view = self.room(name, order)
        return view if not order or view.is_dense_along(order[-1]) else View.dense(view.shape, order)

    def room(self, name: str, order: Order) -> View:
        if name not in self._reserved:
            self._reserved[name] = self._at_home(name, order) or View.dense(self.graph.shapes[name], order)
        return self._reserved[name]

    def _at_home(self, name: str, order: Order) -> View | None:
        home, shape = self._homes.get(name), self.graph.shapes[name]
        if name in self.graph.outputs:
            return self.outside(name)
        if home is None:
            return None
        if home.axis is not None:
            return self.room(home.parent, order).sliced(
                home.axis, range(home.start, home.start + shape[home.axis])
            )
        reshaped = View.dense(shape, order).reshaped(self.graph.shapes[home.parent])
        return reshaped and self.room(home.parent, reshaped.order).reshaped(shape)

    def emit(self, operation: Operation) -> None:
        self.operations.append(operation)

    def copy(self, source: View, target: View) -> View:
        if not source.is_same_as(target):
            self.elementwise(Kind.COPY, target, source)
        return target

    def dense_along(self, view: View, axis: int) -> View:
        return (
            view
            if view.is_dense_along(axis)
            else self.copy(view, View.dense(view.shape, last(axis, view.order)))
        )

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.reshaped(shape) or self.copy(view, View.dense(view.shape)).split(shape)

    def merged(self, view: View, name: str) -> View:
        """Copies it into the tensor's shape. What lay side by side stays near, as when channels are shuffled."""
        shape, before = self.graph.shapes[name], prod(view.shape[: view.order[-1] + 1])
        axis = next(axis for axis in range(len(shape)) if prod(shape[: axis + 1]) >= before)
        output = self.room(name, last(axis, range(len(shape))))
        output = output if output.reshaped(view.shape) else View.dense(shape)
        self.copy(view, output.split(view.shape))
        return output

    def elementwise(
        self, kind: Kind, output: View, *inputs: View, activation: Activation | None = None
    ) -> None:
        views = collapsed(
            [view.broadcast(output.shape).transposed(output.order) for view in (output, *inputs)]
        )
        shape = views[0].shape
        has_short_rows = (
            len(shape) > 1 and shape[-1] <= _SHORT_ROW < shape[-2] and prod(shape) > _WORTH_A_TASK
        )
        if len(shape) > RANK or has_short_rows:
            axis = -1 if has_short_rows else 0
            for index in range(shape[axis]):
                first, *others = (view.sliced(axis, range(index, index + 1)) for view in views)
                self.elementwise(kind, first, *others, activation=activation)
            return
        # A task has rows of the last two axes. They should hold what a transposed input has side by side.
        rows = [axis for view in views[1:] for axis in range(len(shape) - 1) if view.strides[axis] == 1]
        if len(shape) > 2 and (rows or prod(shape[-2:]) < _WORTH_A_TASK):
            axis = max(rows or range(len(shape) - 1), key=shape.__getitem__)
            views = [view.transposed([*last(axis, range(len(shape) - 1)), len(shape) - 1]) for view in views]
        self.emit(Operation(kind, *views, activation=activation or Activation()))  # type: ignore[arg-type, misc]
