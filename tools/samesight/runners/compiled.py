"""The `compiled` runner of torch modules: our own kernels on a CPU that they suit, and otherwise AOTInductor."""

import logging
from collections.abc import Sequence

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, brief, install_hint
from samesight.core.plan import Sensitivity
from samesight.models.types import Graph, TorchGraph
from samesight.runners.base import Runner, Target
from samesight.runners.cpu_engine import CpuEngine
from samesight.runners.inductor import Inductor
from samesight.runners.onnx_files import can_export

_log = logging.getLogger("samesight")


def _suits_the_engine(device: str, precision: str) -> bool:
    return device == "cpu" and precision in CpuEngine.precisions and CpuEngine.is_installed()


class Compiled(Runner):
    graphs, devices, precisions, mixes = (
        Inductor.graphs,
        Inductor.devices,
        Inductor.precisions,
        Inductor.mixes,
    )
    has_batches = has_inner_tensors = True
    limits = (
        "it takes ONNX, and torch modules that torch.export can trace, which torchvision's detectors are not"
    )

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        super().__init__(graph, target, free_axes)
        choice = target.device, target.precision
        # Where the engine would only emulate bf16, AOTInductor may have the processor's own instructions.
        wants_engine = choice == ("cpu", "fp32") or (_suits_the_engine(*choice) and CpuEngine.check(*choice))
        has_engine = wants_engine and CpuEngine.is_installed() and can_export(graph)
        self._runner: Runner = (CpuEngine if has_engine else Inductor)(graph, target, free_axes)
        self._is_settled, self._notes = False, list[str]()
        if wants_engine and not has_engine:
            self._notes.append(
                f"{target} uses AOTInductor. For faster kernels, run {install_hint('onnxruntime')}."
            )

    @classmethod
    def for_graph(cls, graph: Graph) -> type[Runner]:
        return CpuEngine if CpuEngine.takes(graph) and not isinstance(graph, TorchGraph) else cls

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return Inductor.takes(graph)

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        """It is also asked before the model is known, and an ONNX file needs nothing of torch."""
        if precision == "fp32" and _suits_the_engine(device, precision):
            return True
        try:
            return Inductor.check(device, precision)
        except SamesightError:
            if _suits_the_engine(device, precision):
                return CpuEngine.check(device, precision)
            raise

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        return self._inductor().sensitivity(batches)

    def prepare(self, inputs: Sequence[Array]) -> None:
        if not self._is_settled:
            self._is_settled = True
            # A plan names the module's own layers, which its ONNX export has lost.
            self._runner = self._inductor() if self.plan else self._able_runner(inputs)
            self._runner.plan = self.plan
        self._runner.prepare(inputs)
        self.built, self.build_path = self._runner.built, self._runner.build_path

    def _able_runner(self, inputs: Sequence[Array]) -> Runner:
        """torch has operators that ONNX lacks, and ONNX some that ONNX Runtime lacks."""
        try:
            if isinstance(self._runner, CpuEngine):
                self._runner.try_out(inputs)
            return self._runner
        except (SamesightError, MemoryError):
            raise
        except Exception as error:
            self._runner.close()
            self._notes.append(f"{self.target} leaves the whole model to AOTInductor: {brief(error)}.")
            _log.info("%s", self._notes[-1])
            return self._inductor()

    def _inductor(self) -> Runner:
        return Inductor(self.graph, self.target, self.free_axes)

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        return self._runner.run(inputs)

    def notes(self) -> list[str]:
        return [*self._notes, *self._runner.notes()]

    def close(self) -> None:
        self._runner.close()
