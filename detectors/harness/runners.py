"""The harness's runners, for a detector."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from detectors.compiler.calibration import calibrate
from detectors.compiler.lowering import Lowering
from detectors.compiler.mixed_precision import ranges_in, sensitivity
from detectors.compiler.module import CompiledModel
from detectors.compiler.package import started
from detectors.compiler.target import detect_target
from samesight import SamesightError
from samesight.plugin import Array, ExportableGraph, Runner
from samesight.plugin.layers import LOW_PRECISIONS, PRECISIONS, Sensitivity
from samesight.plugin.torch import Inductor, as_arrays, autocast, check_torch, configured, on_device

if TYPE_CHECKING:
    from detectors.harness.graphs import Detector


class _InTorch(Runner):
    # Only a detector names these runners.
    graphs = (ExportableGraph,)
    devices = ("cpu", "cuda")
    precisions = PRECISIONS
    has_batches = has_inner_tensors = True
    graph: "Detector"
    _model: Any = None

    def close(self) -> None:
        self._model = None

    def _outputs(self, inputs: Sequence[Array], device: str) -> dict[str, Array]:
        with configured(self.target):
            outputs = self._model(*(torch.from_numpy(values).to(device) for values in inputs))
        return as_arrays({name: values for name, values in outputs._asdict().items() if values is not None})


class _Eager(_InTorch):
    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        return check_torch(device, precision, "detectors")

    def prepare(self, inputs: Sequence[Array]) -> None:
        if self._model is None:
            self._model = on_device(self.graph.model, self.target.device)

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        with autocast(self.target):
            return self._outputs(inputs, self.target.device)


class _Compiled(_InTorch):
    precisions = (*PRECISIONS, "int8")
    mixes = LOW_PRECISIONS
    _ranges: dict[str, Tensor] | None = None

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        if precision == "int8" and device != "cpu":
            raise SamesightError("int8 runs on the CPU only. On a GPU, use compiled:fp16.")
        return Inductor.check(device, precision)

    def calibrate(self, batches: Iterable[Sequence[Array]]) -> None:
        if not self._is_packaged():
            tensors = ((torch.from_numpy(images), torch.from_numpy(sizes)) for images, sizes in batches)
            with configured(self.target):
                self._ranges = calibrate(self.graph.model, tensors)

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        tensors = [(torch.from_numpy(images), torch.from_numpy(sizes)) for images, sizes in batches]
        with configured(self.target):
            return sensitivity(self.graph.model, self.target.precision, tensors)

    def prepare(self, inputs: Sequence[Array]) -> None:
        if self._model is not None:
            return
        model, package, plan = self.graph.model, self.graph.package, self.plan
        kept, ranges = (plan.kept, ranges_in(plan, model)) if plan else (frozenset(), self._ranges or {})
        with configured(self.target):
            if package and self._is_packaged() and not plan:
                self._model = started(package)
            else:
                target = detect_target(self.target.precision, self.target.device)
                if self.draft and target.device == "cpu":
                    # The same kernels, called from Python.
                    lowering = Lowering(model.config, target, kept)
                    self._model = lowering.bind(lowering.pack(model, ranges))
                    return
                self._model = CompiledModel(model.config, target, model.state_dict(), ranges, kept=kept)
        self.built = self._model.built

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        # The compiled model copies its inputs to the device by itself.
        return self._outputs(inputs, "cpu")

    def _is_packaged(self) -> bool:
        return self.graph.built_for == (str(self.target), self.target.device)


RUNNERS: dict[str, type[Runner]] = {"torch": _Eager, "compiled": _Compiled}
