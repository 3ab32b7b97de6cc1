"""An ONNX file, compiled for each size of input as that comes."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue
from weakref import WeakValueDictionary

from samesight.base.arrays import Array
from samesight.engine.binding import Instructions, instruction_sets
from samesight.engine.builder import Weights
from samesight.engine.chains import link_chains
from samesight.engine.executable import Executable, Workspace
from samesight.engine.fallback import Evaluator, Fallbacks
from samesight.engine.graph import Graph
from samesight.engine.lowering import lower
from samesight.engine.source import Source
from samesight.engine.views import Shape

_SIZES_KEPT = 64


class CompiledModel:
    def __init__(
        self,
        path: Path,
        threads: int,
        streams: int = 1,
        instructions: Instructions | None = None,
        in_bf16: bool = False,
    ) -> None:
        """streams: how many threads may call it at once, each for its share of `threads`.

        in_bf16: whether the factors of products are rounded to bf16. Sums stay in fp32.
        """
        self._in_bf16 = in_bf16
        self.instructions = instructions or instruction_sets()[-1]
        self._source, self._threads = Source(path), max(threads // streams, 1)
        self._evaluate, self._fallbacks = Evaluator(self._source), Fallbacks(self._source, self._threads)
        self._weights: Weights = WeakValueDictionary()
        self._compiling, self._compiled = threading.Lock(), lru_cache(_SIZES_KEPT)(self._compile)
        self._idle: SimpleQueue[Workspace] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(Workspace(self._threads))
        self.seconds = 0.0
        """Of all its runs."""
        self.elsewhere: Counter[tuple[str, ...]] = Counter()
        """The seconds of the operators that ONNX Runtime ran, by those that ran together."""

    def prepare(self, inputs: Mapping[str, Array]) -> Executable:
        with self._compiling:
            return self._compiled(tuple((name, array.shape) for name, array in inputs.items()))

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        executable, workspace = self.prepare(inputs), self._idle.get()
        started = time.perf_counter()
        try:
            return executable.run(inputs, workspace, self.elsewhere)
        finally:
            self.seconds += time.perf_counter() - started
            self._idle.put(workspace)

    def _compile(self, shapes: tuple[tuple[str, Shape], ...]) -> Executable:
        self._check(dict(shapes))
        try:
            graph = Graph(self._source, self._evaluate, dict(shapes))
            stages = lower(graph, self.instructions, self._weights, self._in_bf16)
            link_chains([stage.operations for stage in stages], self._threads)
            return Executable(graph, stages, self.instructions, self._threads, self._fallbacks)
        finally:
            self._source.release()

    def _check(self, shapes: Mapping[str, Shape]) -> None:
        """A graph that was traced at one size may compute something at another, but not what its model would."""
        for name, kind in self._source.inputs.items():
            declared = [axis.dim_value if axis.dim_value > 0 else None for axis in kind.tensor_type.shape.dim]
            if name not in shapes:
                raise ValueError(f"its input {name} is missing")
            fits = len(declared) == len(shapes[name]) and all(
                own in (None, given) for own, given in zip(declared, shapes[name], strict=True)
            )
            if kind.tensor_type.HasField("shape") and not fits:
                raise ValueError(f"its input {name} has the shape {declared}, and got {list(shapes[name])}")
