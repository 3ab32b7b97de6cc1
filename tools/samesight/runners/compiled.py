"""The `compiled` runner: our own kernels in fp32 on a CPU, and otherwise AOTInductor."""

import logging
from collections.abc import Sequence

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, brief, install_hint
from samesight.models.types import Graph, TorchGraph
from samesight.runners.base import Runner, Target
from samesight.runners.cpu_engine import CpuEngine
from samesight.runners.inductor import Inductor
from samesight.runners.onnx_files import can_export

_log = logging.getLogger("samesight")


def _suits_the_engine(device: str, precision: str) -> bool:
    return (device, precision) == ("cpu", "fp32") and CpuEngine.is_installed()


class Compiled(Inductor):
    limits = (
        "it takes ONNX, and torch modules that torch.export can trace, which torchvision's detectors are not"
    )

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        uses_engine = _suits_the_engine(target.device, target.precision) and can_export(graph)
        self._engine = CpuEngine(graph, target, free_axes) if uses_engine else None
        self._has_run, self._notes = False, list[str]()
        if (target.device, target.precision) == ("cpu", "fp32") and not uses_engine:
            self._notes.append(
                f"{target} uses AOTInductor. For faster kernels, run {install_hint('onnxruntime')}."
            )

    @classmethod
    def for_graph(cls, graph: Graph) -> type[Runner]:
        return CpuEngine if CpuEngine.takes(graph) and not isinstance(graph, TorchGraph) else cls

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        return _suits_the_engine(device, precision) or super().check(device, precision)

    def prepare(self, inputs: Sequence[Array]) -> None:
        if self._engine and not self._has_run:
            self._try_engine(self._engine, inputs)
        if self._engine:
            self._engine.prepare(inputs)
            self.built, self.build_path = self._engine.built, self._engine.build_path
        else:
            super().prepare(inputs)

    def _try_engine(self, engine: CpuEngine, inputs: Sequence[Array]) -> None:
        """torch has operators that ONNX lacks, and ONNX some that ONNX Runtime lacks."""
        self._has_run = True
        try:
            engine.prepare(inputs)
            engine.run(inputs)
        except (SamesightError, MemoryError):
            raise
        except Exception as error:
            self._engine = None
            self._notes.append(f"{self.target} leaves the whole model to AOTInductor: {brief(error)}.")
            _log.info("%s", self._notes[-1])

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self._engine.run(inputs) if self._engine else super().run(inputs)

    def notes(self) -> list[str]:
        return self._engine.notes() if self._engine else self._notes

    def close(self) -> None:
        if self._engine:
            self._engine.close()
        super().close()
