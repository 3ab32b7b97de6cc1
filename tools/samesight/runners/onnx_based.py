"""What the runners that read ONNX share: they take a user's file, or export a torch module to one."""

from abc import abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight.errors import require
from samesight.models.types import Graph, OnnxGraph, TorchGraph
from samesight.results.types import Array
from samesight.runners.base import Runner


class OnnxBased(Runner):
    graphs = (TorchGraph, OnnxGraph)
    _builds: Any = None
    _session: Any = None

    @classmethod
    def can_build(cls, graph: Graph) -> bool:
        return isinstance(graph, OnnxGraph) or find_spec("onnxscript") is not None

    @abstractmethod
    def open(self, path: Path) -> Any:
        """The library's own object that runs this file."""

    @abstractmethod
    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]: ...

    def prepare(self, inputs: Sequence[Array]) -> None:
        if isinstance(self.graph, OnnxGraph):
            self._session = self._session or self.open(self.graph.path)
            return
        assert isinstance(self.graph, TorchGraph)
        from samesight.runners.builds import Builds

        if self._builds is None:
            facts = ("onnx", require("onnxscript", self.target.runner).__version__, self.free_axes)
            self._builds = Builds(self.graph, facts, ".onnx", self._trace, self.open)
        self._builds.get(inputs[0])
        self.built, self.build_path = self._builds.built, self._builds.path

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        if not isinstance(self.graph, OnnxGraph):
            from samesight.runners.onnx_export import INPUT

            return self.infer(self._builds.get(inputs[0]), {INPUT: inputs[0]})
        names, batch = [value.name for value in self.graph.inputs], self.graph.batch
        outputs = self.infer(self._session, dict(zip(names, inputs, strict=True)))
        # A file with a fixed batch size was given that many copies of the image.
        return {name: x[:1] if batch > 1 and x.shape[:1] == (batch,) else x for name, x in outputs.items()}

    def close(self) -> None:
        self._builds = self._session = None

    def _trace(self, image: Array) -> Any:
        from samesight.runners.onnx_export import trace

        assert isinstance(self.graph, TorchGraph)
        return trace(self.graph, image, self.free_axes)
