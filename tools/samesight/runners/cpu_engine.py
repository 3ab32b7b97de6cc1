"""The `compiled` runner of ONNX graphs, on the kernels of `samesight.engine`."""

from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, require
from samesight.base.native import COMPILER_ADVICE
from samesight.engine.binding import has_kernels, instruction_sets
from samesight.runners.onnx_based import OnnxBased


class CpuEngine(OnnxBased):
    precisions = ("fp32", "bf16")
    has_streams = True

    @classmethod
    def is_installed(cls) -> bool:
        return has_kernels() and all(map(find_spec, ("onnx", "onnxruntime")))

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        require("onnx", "onnxruntime")
        require("onnxruntime", "onnxruntime")
        if not has_kernels():
            raise SamesightError(f"the compiled runner needs a C++ compiler. {COMPILER_ADVICE}")
        # The flags are asked first, since a checkout has to build the kernels.
        return precision == "fp32" or (hardware.cpu_has(precision) and instruction_sets()[-1].has_pairs)

    def open(self, path: Path) -> Any:
        from samesight.engine.model import CompiledModel

        in_bf16 = self.target.precision == "bf16"
        return CompiledModel(path, self.target.threads, self.target.streams, in_bf16=in_bf16)

    def prepare(self, inputs: Sequence[Array]) -> None:
        super().prepare(inputs)
        model, named = self.session_for(inputs)
        model.prepare(named)

    def try_out(self, inputs: Sequence[Array]) -> None:
        """Raises if it cannot run them. ONNX Runtime sees the nodes that are left to it only at their first run."""
        self.prepare(inputs)
        model, named = self.session_for(inputs)
        if any(step.fallback for step in model.prepare(named).steps):
            model(named)

    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        outputs: dict[str, Array] = session(inputs)
        return outputs

    def notes(self) -> list[str]:
        models = self._sessions.values()
        elsewhere = sum((model.elsewhere for model in models), Counter[tuple[str, ...]]())
        seconds = sum(model.seconds for model in models)
        shares = [
            f"{', '.join(names)} ({own / seconds:.1%})" for names, own in elsewhere.most_common() if names
        ]
        text = f"{self.target} leaves these to ONNX Runtime, with their share of the model's time: "
        notes = [f"{text}{'; '.join(shares)}."] if shares else []
        slow = f"On this processor, {self.target} gives bf16's results for an ONNX file, but not its speed."
        advice = " For that, use openvino:bf16." if hardware.cpu_has("bf16") else ""
        return notes if self.check("cpu", self.target.precision) else [slow + advice, *notes]
