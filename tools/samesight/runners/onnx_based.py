"""What the runners that read ONNX share."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from samesight.base.arrays import Array
from samesight.base.errors import require
from samesight.core.plan import Int8Kernels, Sensitivity
from samesight.models.types import FileGraph, Graph
from samesight.runners.base import PRECISIONS, Runner, Target
from samesight.runners.onnx_files import AS_ONNX, OnnxFiles, can_export


class OnnxBased(Runner):
    graphs: ClassVar[tuple[type, ...]] = AS_ONNX
    precisions = (*PRECISIONS, "int8")
    has_batches = has_inner_tensors = True
    int8_kernels: ClassVar[Int8Kernels] = Int8Kernels()
    aborts_on_subgraphs: ClassVar[bool] = False
    """Whether a graph that no exporter would write can end its process."""

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        self.files = OnnxFiles(graph, free_axes)
        self._sessions: dict[Path, Any] = {}
        self._calibration: list[Sequence[Array]] = []

    @classmethod
    def can_build(cls, graph: Graph) -> bool:
        return can_export(graph)

    @abstractmethod
    def open(self, path: Path) -> Any:
        """The library's own object that runs this file."""

    @abstractmethod
    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]: ...

    @property
    def opens_quickly(self) -> bool:
        as_stored = self.plan is None and self.target.precision in ("fp32", "bf16", self.graph.precision)
        return isinstance(self.graph, FileGraph) and self.target.device == "cpu" and as_stored

    def calibrate(self, batches: Iterable[Sequence[Array]]) -> None:
        self._calibration = list(batches)

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        path = self.files.one_path("the model", batches)
        require("onnx_ir", "onnxruntime")
        from samesight.onnx_tools.sensitivity import sensitivity_of

        named = list(map(self.files.named, batches))
        return sensitivity_of(path, self.target.precision, named, self.target.threads, self.weight_bits())

    def typed(self, path: Path) -> bytes | None:
        """The graph that `samesight convert` would write, if a precision of `mixes` calls for casts or Q/DQ nodes."""
        precision = self.target.precision
        if self.plan is None and (precision not in self.mixes or precision == self.graph.precision):
            return None
        require("onnx_ir", "onnxruntime")
        from samesight.onnx_tools.files import read_onnx
        from samesight.onnx_tools.precision import Recipe, in_precision

        # An export that holds for some sizes only is calibrated on those.
        named = [
            self.files.named(inputs) for inputs in self._calibration if self.files.path_for(inputs) == path
        ]
        recipe = Recipe(precision, named, self.plan, self.weight_bits())
        return bytes(in_precision(read_onnx(path), recipe).SerializeToString())

    def prepare(self, inputs: Sequence[Array]) -> None:
        path = self.files.path_for(inputs)
        self.built, self.build_path = self.built or self.files.built, self.files.build_path
        if path not in self._sessions:
            self._sessions[path] = self.open(path)

    def session_for(self, inputs: Sequence[Array]) -> tuple[Any, dict[str, Array]]:
        """What `open` gave for inputs that were prepared, and those inputs by name."""
        return self._sessions[self.files.path_for(inputs)], self.files.named(inputs)

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self.infer(*self.session_for(inputs))

    def close(self) -> None:
        self._sessions = {}
