"""Any graph that can be one as an ONNX file: the user's own, or an export that is kept in the cache."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained, require
from samesight.models.types import INPUT, ExportableGraph, FileGraph, Graph, OnnxGraph, TorchGraph

AS_ONNX = (TorchGraph, OnnxGraph, ExportableGraph)
"""The kinds of graph that can."""


def can_export(graph: Graph) -> bool:
    return isinstance(graph, FileGraph) or find_spec("onnxscript") is not None


class OnnxFiles:
    def __init__(self, graph: Graph, free_axes: tuple[int, ...]) -> None:
        self.graph, self._free_axes = graph, free_axes
        self.built = False
        self.build_path: Path | None = None
        self._builds: Any = None

    def path_for(self, inputs: Sequence[Array]) -> Path:
        """The file that takes these inputs. A torch module may need another for another size."""
        if isinstance(self.graph, ExportableGraph):
            self.graph, self.built = self.graph.as_onnx()
        if isinstance(self.graph, FileGraph):
            return self.graph.path
        graph, free_axes = self.graph, self._free_axes
        assert isinstance(graph, TorchGraph)
        if self._builds is None:
            facts = ("onnx", require("onnxscript", "onnxruntime").__version__, free_axes)
            from samesight.runners.builds import Builds
            from samesight.runners.onnx_export import trace

            self._builds = Builds(graph, facts, ".onnx", lambda image: trace(graph, image, free_axes), Path)
        path: Path = self._builds.get(inputs[0])
        self.built, self.build_path = self._builds.built, self._builds.path
        return path

    def one_path(self, name: str, samples: Sequence[Sequence[Array]]) -> Path:
        with explained(f"cannot export {name} to ONNX", "Check --size."):
            path, *others = {self.path_for(inputs) for inputs in samples}
        if others:
            raise SamesightError(
                f"{name} computes differently for some image sizes. Add --size and --resize stretch."
            )
        return path

    def named(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """For inputs that `path_for` has seen."""
        names = [value.name for value in self.graph.inputs] if isinstance(self.graph, FileGraph) else [INPUT]
        return dict(zip(names, inputs, strict=True))
