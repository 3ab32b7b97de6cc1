"""Which tensors of two ONNX graphs stand for the same thing, by four kinds of evidence.

They are tried in this order. Name: the graphs share most names, and this one has the same operator, inputs and kinds
of reader in both. Value: the same shape and, on this image, the same values. Weights: layers with the same filters
read them, whatever norm was folded into those. Structure: the same operators lead from paired tensors through them to
a paired tensor, or to an output.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.diagnosis.layers.onnx_index import Index
from samesight.onnx_tools.editing import PRODUCTS
from samesight.onnx_tools.glimpses import Glimpse, glimpses

# Two exports share some made-up names by chance. A rewrite of one keeps most, with their operators.
_LEAST_SHARED, _LEAST_ALIKE = 0.5, 0.7
_EQUAL, _FEWEST_LEVELS = 1e-4, 3
_LEAST_COSINE = 0.9
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
FOLDED_INTO_A_RANGE = ("Relu", "Clip")


class Partners:
    def __init__(
        self, first: Index, second: Index, inputs: tuple[Mapping[str, Array], ...], threads: int
    ) -> None:
        self._first, self._second = first, second
        self.of: dict[str, str] = {}
        """The port's tensor for each of the reference's that has one."""
        self._taken: set[str] = set()
        self.equal: tuple[set[str], set[str]] = (set(), set())
        """On each side, the tensors whose values the other has too."""
        self._seen: list[Mapping[str, Glimpse]] = [{}, {}]
        self._add(zip(*inputs, strict=False))
        self._add(self._by_name())
        if not (self.of.keys() >= first.tensors.keys() and self._taken >= second.tensors.keys()):
            # A graph that only its own runtime can run is paired without its values.
            with suppress(SamesightError):
                self._seen = [
                    glimpses(side.network.model, list(side.bare), [feed], threads)[0]
                    for side, feed in zip((first, second), inputs, strict=True)
                ]
            self._add(self._by_value())
            self._add(self._by_weights())
            self._add(self._outputs())
            for name in [name for name in first.tensors if name in self.of]:
                self._add(self._by_structure(name).items())

    def _add(self, pairs: Any) -> None:
        for own, other in pairs:
            kinds = {_is_float(side, name) for side, name in ((self._first, own), (self._second, other))}
            if own not in self.of and other not in self._taken and kinds != {True, False}:
                self.of[own] = other
                self._taken.add(other)

    def _by_name(self) -> Iterator[tuple[str, str]]:
        """Where a norm was folded in one export only, a convolution's output has one name and another meaning."""
        first, second = self._first, self._second
        shared = [name for name in first.tensors if name in second.tensors]
        alike = {name for name in shared if first.maker(name).op_type == second.maker(name).op_type}
        if len(shared) < _LEAST_SHARED * len(first.tensors) or len(alike) < _LEAST_ALIKE * len(shared):
            return
        for name in shared:
            is_folded = first.maker(name).op_type in FOLDED_INTO_A_RANGE and second.rounded(name)[1]
            # An exporter that counts its nodes gives the same names to others, once it has one more.
            reads = first.inputs_of(name) == second.inputs_of(name) or is_folded
            if (
                (name in alike or is_folded)
                and reads
                and first.reader_kinds[name] == second.reader_kinds[name]
            ):
                yield name, name

    def _by_value(self) -> Iterator[tuple[str, str]]:
        by_size: dict[int, list[str]] = {}
        for name in self._second.tensors:
            if name in self._seen[1]:
                by_size.setdefault(math.prod(self._seen[1][name].shape), []).append(name)
        for name in (name for name in self._first.tensors if name in self._seen[0]):
            own = self._seen[0][name]
            equal = [
                each for each in by_size.get(math.prod(own.shape), ()) if are_equal(own, self._seen[1][each])
            ]
            self.equal[0].update([name] if equal else ())
            self.equal[1].update(equal)
            yield from ((name, each) for each in equal if self._seen[1][each].shape == own.shape)

    def _by_weights(self) -> Iterator[tuple[str, str]]:
        """What two layers with the same weights read. One set of weights may serve several levels of a pyramid."""
        mine, theirs = (_products(side) for side in (self._first, self._second))
        for name, (size, filters) in mine.items():
            likeness = {
                other: _likeness(filters, own[1])
                for other, own in theirs.items()
                if own[0] == size and self._read_alike(name, other)
            }
            best = max(likeness.values(), default=0)
            for other in (other for other, own in likeness.items() if own == best > _LEAST_COSINE):
                yield self._first.inputs_of(name)[0], self._second.inputs_of(other)[0]

    def _read_alike(self, own: str, other: str) -> bool:
        """The number of rows may depend on the image, as after NMS."""
        shapes = [
            self._shape(0, self._first.inputs_of(own)[0]),
            self._shape(1, self._second.inputs_of(other)[0]),
        ]
        if shapes[0] is None or shapes[1] is None or shapes[0][1:] == shapes[1][1:]:
            return True
        if math.prod(shapes[0][1:]) == math.prod(shapes[1][1:]):
            # The same values, perhaps, in another order.
            return False
        nodes = self._first.maker(own), self._second.maker(other)
        pads = [[list(each.ints) for each in node.attribute if each.name == "pads"] for node in nodes]
        is_only_use = len(self._first.readers[nodes[0].input[1]]) == 1
        return nodes[0].op_type == "Conv" and is_only_use and pads[0] == pads[1]

    def _shape(self, side: int, name: str) -> tuple[int, ...] | None:
        return self._seen[side][name].shape if name in self._seen[side] else None

    def _outputs(self) -> Iterator[tuple[str, str]]:
        """By their names, or else by their shapes, or else by their order."""
        sides = self._first, self._second
        mine, theirs = (
            [x.name for x in side.network.model.graph.output if x.name in side.bare] for side in sides
        )
        for place, name in enumerate(mine):
            alike = [each for each in theirs if self._shape(1, each) == self._shape(0, name)]
            in_order = theirs[place : place + 1] if len(mine) == len(theirs) else []
            found = (
                [name]
                if name in theirs
                else alike
                if len(alike) == 1
                else {*in_order} & {*(alike or in_order)}
            )
            yield from ((sides[0].bare[name], sides[1].bare[each]) for each in found)

    def _by_structure(self, name: str) -> dict[str, str]:
        """The tensors before a pair, if both graphs get to it from other pairs by the same operators."""
        first, second, found = self._first, self._second, dict[str, str]()
        waiting = [(name, self.of[name])]
        while waiting:
            own, other = waiting.pop()
            if own not in first.tensors or other not in second.tensors:
                return {}
            nodes = first.maker(own), second.maker(other)
            mine, theirs = first.inputs_of(own), second.inputs_of(other)
            places = {list(node.output).index(each) for node, each in zip(nodes, (own, other), strict=True)}
            if len(mine) != len(theirs) or len(places) > 1:
                return {}
            if {node.op_type for node in nodes} <= _RESHAPING:
                if self._shape(0, mine[0]) != self._shape(1, theirs[0]):
                    return {}
            elif nodes[0].op_type != nodes[1].op_type and list(map(self.of.get, mine)) != theirs:
                # One operator may stand in another's place, but only right after a pair.
                return {}
            for source, partner in zip(mine, theirs, strict=True):
                if known := self.of.get(source) or found.get(source):
                    if known != partner:
                        return {}
                elif partner in self._taken:
                    return {}
                else:
                    found[source] = partner
                    waiting.append((source, partner))
        return found


def are_equal(first: Glimpse, second: Glimpse) -> bool:
    """Tensors of a few levels, such as masks, are equal by chance."""
    ends = np.array([first[1:3], second[1:3]])
    if not np.isfinite(ends).all() or np.ptp(ends, axis=0).max() > 10 * _EQUAL * np.abs(ends).max():
        return False
    # A sample may miss the few rows in which two tensors differ.
    if not math.isclose(first.total, second.total, rel_tol=10 * _EQUAL):
        return False
    own = first.sample.astype(np.float64)
    is_near = np.linalg.norm(own - second.sample) <= _EQUAL * np.linalg.norm(own)
    return bool(is_near) and len(np.unique(own)) >= _FEWEST_LEVELS


def _is_float(side: Index, name: str) -> bool | None:
    """None where it is not known. Pixels may be of either type."""
    dtype = side.network.values[name].dtype if name in side.tensors else None
    return None if dtype is None else dtype.is_floating_point()


def _products(side: Index) -> dict[str, tuple[int, Any]]:
    nodes = {name: side.maker(name) for name in side.tensors if side.maker(name).op_type in PRODUCTS}
    return {
        name: (math.prod(weights.dims), side.filters_of(node))
        for name, node in nodes.items()
        if (weights := side.weights_of(node)) is not None and weights.dims
    }


def _likeness(mine: Any, theirs: Any) -> float:
    cosines = (np.abs((own * other).sum(1)) for own in mine for other in theirs if own.shape == other.shape)
    return max((float(np.nan_to_num(np.median(each))) for each in cosines), default=0.0)
