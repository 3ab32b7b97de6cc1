"""Two graphs of any format as a `Pair`: cutting subgraphs out of them, and feeding those the reference's tensors."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from samesight.base.arrays import Array
from samesight.core.trail import Layer

Key = Hashable
_RECORDED_AT_ONCE = 64
OTHER_INPUTS = "The difference starts at the input, which is not the same on the two sides."


class Step(NamedTuple):
    inputs: Sequence[Key]
    outputs: Sequence[Key]


class Subgraph(NamedTuple):
    steps: Sequence[int]
    given: Mapping[Key, Array]
    """Its steps read these, even where one of them also computes that tensor."""
    outputs: Sequence[Key]


class Network(Protocol):
    @property
    def steps(self) -> Sequence[Step]:
        """In the order in which they run."""

    def run(self, subgraph: Subgraph) -> list[Array]: ...

    def save(self, subgraph: Subgraph, folder: Path) -> tuple[dict[str, Any], list[Array]]:
        """Writes it. Returns how it is run, and the inputs as that takes them."""


class Match(NamedTuple):
    reference: Key
    port: Key
    layer: Layer


class _Side:
    def __init__(self, network: Network, inputs: Mapping[Key, Array], keys: Sequence[Key]) -> None:
        self.network, self.inputs, self.keys = network, inputs, keys
        self.places = {key: index for index, key in enumerate(keys)}
        self.makers = {key: index for index, step in enumerate(network.steps) for key in step.outputs}

    def cone(self, outputs: Sequence[Key], cuts: Collection[Key]) -> tuple[list[int], list[Key]]:
        """The steps that compute the outputs from the cuts and the inputs, and those of these that they read."""
        steps: set[int] = set()
        read: dict[Key, None] = {}
        waiting = [self.makers[key] for key in outputs]
        while waiting:
            if (step := waiting.pop()) in steps:
                continue
            steps.add(step)
            for key in self.network.steps[step].inputs:
                if key in cuts or key in self.inputs:
                    read[key] = None
                elif key in self.makers:
                    waiting.append(self.makers[key])
        return sorted(steps), list(read)


class NetworkPair:
    """The reference's tensors are kept in `scratch`, and not in memory."""

    can_join = True

    def __init__(
        self,
        networks: tuple[Network, Network],
        inputs: tuple[Mapping[Key, Array], Mapping[Key, Array]],
        matches: Sequence[Match],
        scratch: Path,
    ) -> None:
        self.layers: Sequence[Layer] = [match.layer for match in matches]
        reference = _Side(networks[0], inputs[0], [match.reference for match in matches])
        self._port = _Side(networks[1], inputs[1], [match.port for match in matches])
        self._expected: list[Array] = []
        for start in range(0, len(matches), _RECORDED_AT_ONCE):
            subgraph = self._subgraph(
                reference, reference.keys[start : start + _RECORDED_AT_ONCE], reference.keys[:start]
            )
            for values in reference.network.run(subgraph):
                path = scratch / f"{len(self._expected)}.npy"
                np.save(path, values)
                self._expected.append(np.load(path, "r" if values.ndim and values.size else None))
        self._last_readers = {
            key: index
            for index, own in enumerate(self._port.keys)
            for key in self._port.cone([own], self._port.places)[1]
        }

    def expected(self, index: int) -> Array:
        return self._expected[index]

    def apart(self, start: int, end: int) -> Mapping[int, Array]:
        return self._run(self._subgraph(self._port, self._port.keys[start:end], self._port.keys))

    def joined(self, start: int, end: int) -> Mapping[int, Array]:
        return self._run(self._joined_subgraph(start, end))

    def save(self, start: int, end: int, folder: Path) -> Mapping[str, Any]:
        subgraph = self._joined_subgraph(start, end)
        recipe, inputs = self._port.network.save(subgraph, folder)
        np.savez(folder / "inputs.npz", *inputs)
        np.savez(
            folder / "expected.npz", *(self._expected[self._port.places[key]] for key in subgraph.outputs)
        )
        return recipe

    def _joined_subgraph(self, start: int, end: int) -> Subgraph:
        keys = self._port.keys
        outputs = [key for key in keys[start:end] if self._last_readers.get(key, end) >= end]
        return self._subgraph(self._port, outputs or [keys[end - 1]], [*keys[:start], *keys[end:]])

    def _subgraph(self, side: _Side, outputs: Sequence[Key], cuts: Sequence[Key]) -> Subgraph:
        steps, read = side.cone(outputs, set(cuts))
        given = {
            key: side.inputs[key] if key in side.inputs else self._expected[side.places[key]] for key in read
        }
        return Subgraph(steps, {key: np.array(values) for key, values in given.items()}, outputs)

    def _run(self, subgraph: Subgraph) -> dict[int, Array]:
        places = [self._port.places[key] for key in subgraph.outputs]
        return dict(zip(places, self._port.network.run(subgraph), strict=True))
