"""The two sides' graphs, opened for editing."""

from contextlib import suppress
from functools import cached_property

from samesight.base.errors import SamesightError, explained, require
from samesight.core.fixes import Case
from samesight.diagnosis.causes.network.attempts import Trials
from samesight.diagnosis.causes.network.editors import Editor
from samesight.diagnosis.causes.reruns import Reruns
from samesight.models.types import OnnxGraph
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_files import AS_ONNX, OnnxFiles


class Inside:
    def __init__(self, case: Case, port: Reruns, original: Reruns | None, may_export: bool) -> None:
        """original: the reference, if it is a model. may_export: whether to take the time to export a torch one."""
        self.trials, self._original, self._may_export = Trials(case, port), original, may_export

    @cached_property
    def port(self) -> Editor | None:
        """Of an ONNX file that the runner quantises, it is the graph that the runner wrote."""
        pipeline = self.trials.port.pipeline
        graph, runner = pipeline.model.graph, pipeline.runner
        with suppress(SamesightError), explained("the port cannot be edited"):
            if isinstance(graph, OnnxGraph):
                require("onnx_ir", "onnxruntime")
                from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor

                if isinstance(runner, OnnxBased) and runner.target.precision == "int8":
                    return OnnxEditor(graph, runner.typed(graph.path))
                return OnnxEditor(graph)
            return graph.editor() if hasattr(graph, "editor") else None
        return None

    @property
    def reference(self) -> Editor | None:
        graph = self._original and self._original.model.graph
        is_slow = isinstance(graph, AS_ONNX) and not isinstance(graph, OnnxGraph)
        return None if is_slow and not self._may_export else self.exported_reference

    @cached_property
    def exported_reference(self) -> Editor | None:
        """The same, even if it has to be exported first."""
        if self._original is None:
            return None
        model = self._original.model
        with suppress(SamesightError), explained("the reference cannot be read"):
            if isinstance(model.graph, AS_ONNX):
                require("onnx_ir", "onnxruntime")
                from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor

                [inputs] = Trials(self.trials.case, self._original).inputs(self.trials.worst[:1])
                path = OnnxFiles(model.graph, model.settings.free_axes).path_for(inputs)
                return OnnxEditor(OnnxGraph(path, ()))
            return model.graph.editor() if hasattr(model.graph, "editor") else None
        return None

    @property
    def is_one_graph(self) -> bool:
        return self._original is not None and self._original.model.graph is self.trials.port.model.graph
