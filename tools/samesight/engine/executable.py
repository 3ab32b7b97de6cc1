"""A graph that is compiled for one size of input."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.engine.binding import Instructions, Places, Program, Team
from samesight.engine.fallback import Fallbacks
from samesight.engine.graph import Graph
from samesight.engine.lowering import Stage
from samesight.engine.memory import plan_arena
from samesight.engine.packing import aligned
from samesight.engine.source import SMALL
from samesight.engine.views import Buffer, Shape

_ARENA = 0


class Workspace:
    """What one run at a time needs."""

    def __init__(self, threads: int) -> None:
        self.team, self._arena = Team(threads), aligned([0])

    def arena(self, floats: int) -> Array:
        if self._arena.size < floats:
            self._arena = aligned([floats])
        return self._arena


class _Step:
    """A stage, ready to run."""

    def __init__(
        self,
        graph: Graph,
        stage: Stage,
        places: Places,
        instructions: Instructions,
        threads: int,
        fallbacks: Fallbacks,
    ) -> None:
        self.operations, self.lacking = stage.operations, tuple(sorted(stage.lacking))
        self.program = Program(stage.operations, places, instructions, threads)
        written = {each.output.buffer for each in stage.operations}
        self.named: list[tuple[str, Shape, int, bool]] = [
            (buffer.name, graph.shapes[buffer.name], places[buffer][0], buffer in written)
            for buffer in {view.buffer for each in stage.operations for view in each.views if view}
            if buffer.name is not None
        ]
        own = set(stage.nodes)
        made = [name for node in stage.nodes for name in node.outputs if name]
        reads = {name for node in stage.nodes for name in node.reads}.difference(made)
        wanted = [name for name in made if name in graph.outputs or not own.issuperset(graph.readers[name])]
        constants = {name: graph.constants[name] for name in sorted(reads) if name in graph.constants}
        protos = [proto for node in stage.nodes for proto in node.origin]
        self.reads = sorted(reads.difference(constants))
        # What depends on the size is given at each run, so that other sizes can share the weights.
        has_weights = any(
            each.size > SMALL and name not in graph.of_the_size for name, each in constants.items()
        )
        self.given = {name: constants.pop(name).load() for name in reads & graph.of_the_size if has_weights}
        self.fallback = fallbacks(protos, wanted, constants) if protos else None


class Executable:
    def __init__(
        self,
        graph: Graph,
        stages: Sequence[Stage],
        instructions: Instructions,
        threads: int,
        fallbacks: Fallbacks,
    ) -> None:
        operations = [each for stage in stages for each in stage.operations]
        offsets, self.arena_floats = plan_arena(operations)
        others: list[Buffer] = list(
            dict.fromkeys(
                view.buffer
                for each in operations
                for view in each.views
                if view and view.buffer not in offsets
            )
        )
        places = {buffer: (_ARENA, offset) for buffer, offset in offsets.items()}
        places |= {buffer: (region, 0) for region, buffer in enumerate(others, _ARENA + 1)}
        addresses = [0 if buffer.array is None else buffer.array.ctypes.data for buffer in others]
        self._addresses = np.array([0, *addresses], np.uintp)
        # Their operations keep the weights alive.
        self.steps = [_Step(graph, stage, places, instructions, threads, fallbacks) for stage in stages]
        self._outputs = graph.outputs
        self._fixed = {
            name: graph.constants[name].load() for name in graph.outputs if name in graph.constants
        }
        last_use = {
            name: step for step in self.steps for name in (*step.reads, *(each[0] for each in step.named))
        }
        self._spent: dict[_Step, list[str]] = {step: [] for step in self.steps}
        for name in last_use.keys() - graph.outputs:
            self._spent[last_use[name]].append(name)

    def run(
        self,
        inputs: Mapping[str, Array],
        workspace: Workspace,
        elsewhere: Counter[tuple[str, ...]],
        profile: Sequence[Array] | None = None,
    ) -> dict[str, Array]:
        """elsewhere: gains the seconds of the operators that have no kernel. profile: gains each operation's."""
        values: dict[str, Any] = {name: array.copy() for name, array in self._fixed.items()} | dict(inputs)
        addresses = self._addresses.copy()
        addresses[_ARENA] = workspace.arena(self.arena_floats).ctypes.data
        for at, step in enumerate(self.steps):
            for name, shape, region, is_written in step.named:
                if is_written and name not in values:
                    values[name] = np.empty(shape, np.float32)
                array = values[name] = np.require(values[name], requirements=("C", "A"))
                if (array.shape, array.dtype) != (shape, np.float32):
                    raise ValueError(f"{name} is {array.dtype} {array.shape}, and should be float32 {shape}")
                addresses[region] = array.ctypes.data
            if step.operations:
                step.program.run(workspace.team, addresses, profile[at] if profile else None)
            if step.fallback:
                started = time.perf_counter()
                results = step.fallback({name: values[name] for name in step.reads} | step.given)
                values.update(zip(step.fallback.outputs, results, strict=True))
                elsewhere[step.lacking] += time.perf_counter() - started  # type: ignore[assignment]
            for name in self._spent[step]:
                del values[name]
        return {name: values[name].copy() if name in inputs else values[name] for name in self._outputs}
