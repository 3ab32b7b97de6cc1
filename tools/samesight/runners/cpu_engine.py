"""The `compiled` runner of ONNX graphs, on the kernels of `samesight.engine`."""

from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, require
from samesight.base.native import COMPILER_ADVICE
from samesight.engine.binding import has_kernels
from samesight.runners.onnx_based import OnnxBased


class CpuEngine(OnnxBased):
    precisions = ("fp32",)
    has_streams = True

    @classmethod
    def is_installed(cls) -> bool:
        return has_kernels() and all(map(find_spec, ("onnx", "onnxruntime")))

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        if precision != "fp32":
            raise SamesightError(
                f"the compiled runner has no {precision} for ONNX. Try --on openvino:{precision}."
            )
        require("onnx", "onnxruntime")
        require("onnxruntime", "onnxruntime")
        if not has_kernels():
            raise SamesightError(f"the compiled runner needs a C++ compiler. {COMPILER_ADVICE}")
        return True

    def open(self, path: Path) -> Any:
        from samesight.engine.model import CompiledModel

        return CompiledModel(path, self.target.threads, self.target.streams)

    def prepare(self, inputs: Sequence[Array]) -> None:
        super().prepare(inputs)
        model, named = self.session_for(inputs)
        model.prepare(named)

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
        return [f"{text}{'; '.join(shares)}."] if shares else []
