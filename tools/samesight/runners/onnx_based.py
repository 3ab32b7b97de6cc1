"""What the runners that read ONNX share: they take a user's file, or export a torch module to one."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from samesight.errors import require
from samesight.models.types import Graph, OnnxGraph, TorchGraph
from samesight.results.types import Array
from samesight.runners.base import Runner, Target


class OnnxBased(Runner):
    graphs: ClassVar[tuple[type, ...]] = (TorchGraph, OnnxGraph)

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        self._builds: Any = None
        self._sessions: dict[Path, Any] = {}

    @classmethod
    def can_build(cls, graph: Graph) -> bool:
        return isinstance(graph, OnnxGraph) or find_spec("onnxscript") is not None

    @abstractmethod
    def open(self, path: Path) -> Any:
        """The library's own object that runs this file."""

    @abstractmethod
    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]: ...

    def prepare(self, inputs: Sequence[Array]) -> None:
        path = self.file_for(inputs)
        if path not in self._sessions:
            self._sessions[path] = self.open(path)

    def file_for(self, inputs: Sequence[Array]) -> Path:
        """The ONNX file that takes these inputs, which is exported if need be."""
        if isinstance(self.graph, OnnxGraph):
            return self.graph.path
        assert isinstance(self.graph, TorchGraph)
        if self._builds is None:
            from samesight.runners.builds import Builds

            facts = ("onnx", require("onnxscript", self.target.runner).__version__, self.free_axes)
            self._builds = Builds(self.graph, facts, ".onnx", self._trace, Path)
        path: Path = self._builds.get(inputs[0])
        self.built, self.build_path = self.built or self._builds.built, self._builds.path
        return path

    def session_for(self, inputs: Sequence[Array]) -> tuple[Any, dict[str, Array]]:
        """What `open` gave for inputs that were prepared, and those inputs by name."""
        session = self._sessions[self.file_for(inputs)]
        if isinstance(self.graph, OnnxGraph):
            return session, dict(zip((value.name for value in self.graph.inputs), inputs, strict=True))
        from samesight.runners.onnx_export import INPUT

        return session, {INPUT: inputs[0]}

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        outputs = self.infer(*self.session_for(inputs))
        batch = self.graph.batch if isinstance(self.graph, OnnxGraph) else 1
        # A file with a fixed batch size was given that many copies of the image.
        return {name: x[:1] if batch > 1 and x.shape[:1] == (batch,) else x for name, x in outputs.items()}

    def close(self) -> None:
        self._builds, self._sessions = None, {}

    def _trace(self, image: Array) -> Any:
        from samesight.runners.onnx_export import trace

        assert isinstance(self.graph, TorchGraph)
        return trace(self.graph, image, self.free_axes)
