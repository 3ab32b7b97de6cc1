"""The `tensorrt` runner."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import Array, Graph, OnnxBased, Target, require
from samesight.plugin.layers import LOW_PRECISIONS, Plan
from trt.engines.gpu_session import GpuSession
from trt.engines.library import library
from trt.harness.formats import EngineGraph, plugins
from trt.harness.ranges import ranges_for
from trt.nodes import Range


class _Engines:
    """Those of one ONNX file, each for a range of sizes, or the user's own one."""

    def __init__(
        self,
        path: Path,
        target: Target,
        calibration: Sequence[Sequence[Array]],
        is_engine: bool,
        plan: Plan | None,
    ) -> None:
        self._path, self._target, self._calibration = path, target, calibration
        self._plan = plan
        self._gpu = int(target.device.partition(":")[2])
        self._running: list[tuple[Mapping[str, Range], GpuSession]] = []
        self.built = False
        if is_engine:
            from trt.engines.files import open_engine

            self._running.append(({}, open_engine(path, self._gpu, plugins())[0]))

    def for_inputs(self, inputs: Mapping[str, Array]) -> GpuSession:
        for ranges, session in self._running:
            if all(own.holds(inputs[name].shape) for name, own in ranges.items()):
                return session
        from samesight.plugin.onnx import Recipe, read_onnx
        from trt.engines.building import Options
        from trt.engines.cache import cached_session
        from trt.graphs.reading import nodes_of

        model = read_onnx(self._path)
        ranges = ranges_for(nodes_of(model)[0], [{name: values.shape for name, values in inputs.items()}])
        named = [dict(zip(inputs, batch, strict=True)) for batch in self._calibration]
        # An export that holds for some sizes only is calibrated on those.
        named = [
            batch for batch in named if all(_fits(ranges[name], values) for name, values in batch.items())
        ]
        recipe = Recipe(self._target.precision, named or ([inputs] if self._calibration else []), self._plan)
        session, built = cached_session(model, recipe, Options(ranges, plugins=plugins()), self._gpu)
        self.built |= built
        self._running.append((ranges, session))
        return session

    def close(self) -> None:
        while self._running:
            self._running.pop()[1].close()


def _fits(own: Range, values: Array) -> bool:
    return all(
        low != high or length == low
        for low, high, length in zip(own.least, own.most, values.shape, strict=True)
    )


class TensorRt(OnnxBased):
    graphs = (*OnnxBased.graphs, EngineGraph)
    devices = ("cuda",)
    mixes = LOW_PRECISIONS

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        self._is_engine = isinstance(graph, EngineGraph)
        super().__init__(graph, target, free_axes)
        self._opened: list[_Engines] = []

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        tensorrt = library()
        if device == "cpu":
            raise SamesightError(
                "TensorRT needs an NVIDIA GPU. On the CPU, --on onnxruntime runs the same graph."
            )
        tensorrt.check_gpu(int(device.partition(":")[2]))
        require("onnx_ir", "trt")
        return True

    @classmethod
    def runs_as_stored(cls, graph: Graph) -> bool:
        return isinstance(graph, EngineGraph)

    def open(self, path: Path) -> Any:
        self._opened.append(_Engines(path, self.target, self._calibration, self._is_engine, self.plan))
        return self._opened[-1]

    def prepare(self, inputs: Sequence[Array]) -> None:
        super().prepare(inputs)
        engines, named = self.session_for(inputs)
        engines.for_inputs(named)
        self.built |= engines.built

    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        running = session.for_inputs(inputs)
        running.run(inputs)
        names = [node.name for node in running.outputs]
        return dict(zip(names, running.read(names, False), strict=True))

    def close(self) -> None:
        while self._opened:
            self._opened.pop().close()
        super().close()
