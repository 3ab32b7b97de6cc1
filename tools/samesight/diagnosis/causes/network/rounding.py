"""A quantised port with some of its rounding changed or left out.

It is a float copy that simulates the rounding, and must first reproduce the port's fault. Layers that go back to
float get the reference's weights, if those lie within a step of the port's.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import permutations

import numpy as np

from samesight.base.arrays import Array
from samesight.diagnosis.causes.network.attempts import Attempt
from samesight.diagnosis.causes.network.editors import Quantiser, Simulation
from samesight.diagnosis.causes.network.inside import Inside
from samesight.runners.base import Target

# A simulation that leaves less of the port's distance than this does not have the port's fault.
_LEAST_REPRODUCED = 0.6
_FIRST_COMPARED = 64


class Rounding:
    def __init__(self, inside: Inside, simulation: Simulation) -> None:
        self._inside, self.trials, self.simulation = inside, inside.trials, simulation
        self.operators, self.quantisers = simulation.operators, simulation.quantisers
        self.makers = {name: place for place, each in enumerate(self.operators) for name in each.outputs}
        self.as_it_is = self.attempt()
        self.in_float = self.attempt(range(len(self.operators)))

    @classmethod
    def of(cls, inside: Inside) -> "Rounding | None":
        if inside.trials.case.verdict.candidate.precision != "int8" or inside.port is None:
            return None
        simulation = inside.port.simulation(inside.reference)
        return None if simulation is None else cls(inside, simulation)

    def attempt(
        self, in_float: Collection[int] = (), ranges: Mapping[int, Quantiser] | None = None
    ) -> Attempt:
        """in_float: operators, by their places. An input is rounded with the first that reads it."""
        quantisers = [
            None if owner in in_float else (ranges or {}).get(place, own)
            for place, (own, owner) in enumerate(zip(self.quantisers, self.owners, strict=True))
        ]
        port = self.trials.port
        target = Target(port.model.graph.own_runner, "fp32", "cpu", port.pipeline.target.threads)
        return Attempt(port, partial(self.simulation.write, quantisers, in_float, self._unrounded), target)

    @cached_property
    def owners(self) -> list[int]:
        """For each quantiser, the operator whose rounding it is."""
        readers = {
            name: place for place, each in reversed([*enumerate(self.operators)]) for name in each.inputs
        }
        return [self.makers.get(each.tensor, readers.get(each.tensor, 0)) for each in self.quantisers]

    def is_reproduced(self) -> bool:
        return _LEAST_REPRODUCED < self.trials.left(self.as_it_is, self.trials.worst) < np.inf

    @cached_property
    def _constants(self) -> Mapping[int, Sequence[Array]]:
        by_size: dict[int, list[Array]] = {}
        for values in self._inside.reference.constants().values() if self._inside.reference else ():
            by_size.setdefault(values.size, []).append(values)
        return by_size

    def _unrounded(self, rounded: Array, steps: Array) -> Array:
        """The reference's constant that lies within a step of it, with its axes in any order."""
        own, reach = rounded.squeeze(), np.broadcast_to(steps, rounded.shape).squeeze()
        # A bias has steps finer than a float.
        reach = reach + 1e-5 * np.abs(own)
        found = []
        for values in map(np.squeeze, self._constants.get(rounded.size, ())):
            for turned in map(values.transpose, permutations(range(values.ndim))):
                if turned.shape == own.shape and all(
                    (np.abs(turned.flat[part] - own.flat[part]) <= reach.flat[part]).all()
                    for part in (slice(_FIRST_COMPARED), slice(None))
                ):
                    found.append(turned)
        nearest = min(found, key=lambda values: np.abs(values - own).sum(), default=own)
        return np.asarray(nearest, np.float32).reshape(rounded.shape)
