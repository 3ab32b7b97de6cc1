"""What the runners share whose runtime has a format of its own, and trusts its files. It runs in a process apart."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from samesight.base import cache, hardware
from samesight.base.arrays import Array
from samesight.base.child import Child
from samesight.base.errors import SamesightError
from samesight.base.files import digest
from samesight.models.types import FileGraph, Graph
from samesight.runners.base import Runner, Target
from samesight.runners.onnx_files import OnnxFiles

_log = logging.getLogger("samesight")
Session = Callable[[Sequence[Array]], dict[str, Array]]
# A conversion may hold for one size only, and each takes the memory of the weights.
_MOST_OPEN = 4


class Isolated(Runner):
    """It runs files of the first kind in `graphs`, and converts the other kinds to that."""

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        self.onnx_files = OnnxFiles(graph, free_axes)
        self._child: Child | None = None
        self._files: dict[tuple[int, ...], tuple[FileGraph, Sequence[str]]] = {}
        self._ready: FileGraph | None = None

    @classmethod
    def default_precision(cls, graph: Graph) -> str:
        return graph.precision if isinstance(graph, cls.graphs[0]) else cls.precisions[0]

    @property
    def opens_quickly(self) -> bool:
        return isinstance(self.graph, self.graphs[0])

    @staticmethod
    @abstractmethod
    def open(graph: FileGraph, target: Target) -> Session:
        """Called in the other process. Outputs need to last only until the next run."""

    @abstractmethod
    def converted(self, inputs: Sequence[Array]) -> tuple[FileGraph, Sequence[str]]:
        """A file in the cache that takes these inputs, and the names of its outputs if it has lost them."""

    def from_onnx(
        self, inputs: Sequence[Array], suffix: str, facts: object, convert: Callable[[Path, Path], object]
    ) -> tuple[Path, list[str]]:
        """convert: from an ONNX file to a draft. facts: all else that it depends on. Gives the outputs' names too."""
        from samesight.onnx_tools.files import external_files, read_onnx

        source = self.onnx_files.path_for(inputs)
        model = read_onnx(source, with_weights=False)
        contents = list(map(digest, (source, *external_files(source, model))))
        path = cache.folder_for(self.target.runner, self.target.precision, facts, contents) / f"model{suffix}"

        def build(draft: Path) -> None:
            _log.info("Converting for %s, to be kept in %s", self.target.runner, path.parent)
            convert(source.absolute(), draft)

        self.built |= cache.ensure(path, build) | self.onnx_files.built
        return path, [value.name for value in model.graph.output]

    def prepare(self, inputs: Sequence[Array]) -> None:
        if inputs[0].shape not in self._files:
            self._files[inputs[0].shape] = self._file_for(inputs)
        graph, _ = self._files[inputs[0].shape]
        if self._child is None or not self._child.alive:
            self.close()
            self._child = Child(self.target.runner)
        if graph != self._ready:
            self._child.call(_open, type(self), graph, self.target)
            self._ready = graph

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        assert self._child is not None
        graph, names = self._files[inputs[0].shape]
        outputs = self._child.call(_run, type(self), graph, self.target, inputs)
        return dict(zip(names, outputs.values(), strict=True)) if names else outputs

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = self._ready = None

    def _file_for(self, inputs: Sequence[Array]) -> tuple[FileGraph, Sequence[str]]:
        if not isinstance(self.graph, self.graphs[0]):
            graph, names = self.converted(inputs)
            self.build_path = graph.path
            return graph, names
        assert isinstance(self.graph, FileGraph)
        if self.target.precision == "fp16" != self.graph.precision and not computes_in_fp16():
            raise SamesightError(
                f"{self.target.runner} has no fp16 on this processor, so it would run {self.graph.path} in "
                f"{self.graph.precision}. Leave out :fp16."
            )
        return self.graph, ()


def computes_in_fp16() -> bool:
    """The runtimes that are made for phones have kernels for Arm's fp16 alone."""
    return "asimdhp" in hardware.cpu_flags()


@lru_cache(_MOST_OPEN)
def _session(runner: type[Isolated], graph: FileGraph, target: Target) -> Session:
    return runner.open(graph, target)


def _open(runner: type[Isolated], graph: FileGraph, target: Target) -> None:
    _session(runner, graph, target)


def _run(
    runner: type[Isolated], graph: FileGraph, target: Target, inputs: Sequence[Array]
) -> dict[str, Array]:
    return _session(runner, graph, target)(inputs)
