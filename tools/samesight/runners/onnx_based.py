"""What the runners that read ONNX share: they take a user's file, or export a torch module to one."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from samesight.base import registry
from samesight.base.errors import SamesightError, require
from samesight.core.arrays import Array
from samesight.core.plan import Layer
from samesight.models.types import Graph, OnnxGraph, TorchGraph
from samesight.runners.base import Runner, Target


class OnnxBased(Runner):
    graphs: ClassVar[tuple[type, ...]] = (TorchGraph, OnnxGraph)

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        self._builds: Any = None
        self._sessions: dict[Path, Any] = {}
        self._calibration: list[Sequence[Array]] = []

    @classmethod
    def can_build(cls, graph: Graph) -> bool:
        return isinstance(graph, OnnxGraph) or find_spec("onnxscript") is not None

    @abstractmethod
    def open(self, path: Path) -> Any:
        """The library's own object that runs this file."""

    @abstractmethod
    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]: ...

    def calibrate(self, batches: Iterable[Sequence[Array]]) -> None:
        self._calibration = list(batches)

    def survey(self, batches: Sequence[Sequence[Array]]) -> list[Layer]:
        path, *others = {self.file_for(inputs) for inputs in batches}
        if others:
            raise SamesightError(
                "the model computes differently for some image sizes. Add --size and --resize stretch."
            )
        require("onnx_ir", "trt")
        named = [self._named(inputs) for inputs in batches]
        layers: list[Layer] = registry.load("onnx", "survey")(
            path, self.target.precision, named, self.target.threads, self.weight_bits()
        )
        return layers

    def typed(self, path: Path) -> bytes | None:
        """The file's graph with casts or Q/DQ nodes, if a plan or int8 calls for them."""
        if self.plan is None and not self.target.precision == "int8" != self.graph.precision:
            return None
        require("onnx_ir", "trt")
        # An export that holds for some sizes only is calibrated on those.
        named = [self._named(inputs) for inputs in self._calibration if self.file_for(inputs) == path]
        content: bytes = registry.load("onnx", "typed")(
            path, self.target.precision, named, self.plan, self.weight_bits()
        )
        return content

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
        return self._sessions[self.file_for(inputs)], self._named(inputs)

    def _named(self, inputs: Sequence[Array]) -> dict[str, Array]:
        if isinstance(self.graph, OnnxGraph):
            return dict(zip((value.name for value in self.graph.inputs), inputs, strict=True))
        from samesight.runners.onnx_export import INPUT

        return {INPUT: inputs[0]}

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
