"""The `openvino` runner."""

import os
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from samesight.errors import SamesightError, require
from samesight.results.types import Array
from samesight.runners import hardware
from samesight.runners.onnx_based import OnnxBased

_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}


@cache
def import_openvino() -> ModuleType:
    """Importing it sends usage statistics to its makers, unless it takes the process for a CI job."""
    before = os.environ.get("CI")
    os.environ["CI"] = "true"
    try:
        return require("openvino", "openvino")
    finally:
        if before is None:
            del os.environ["CI"]
        else:
            os.environ["CI"] = before


class OpenVino(OnnxBased):
    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        if device != "cpu":
            raise SamesightError("OpenVINO does not run on CUDA. Use --device cpu, or --on compiled.")
        capabilities = import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # Asked for a precision that the processor lacks, it would use fp32 without a word.
        if precision.upper() not in capabilities:
            raise SamesightError(
                f"OpenVINO has no {precision} on this processor. Use openvino:fp32, or torch:{precision}."
            )
        return hardware.cpu_has(precision)

    def open(self, path: Path) -> Any:
        core = import_openvino().Core()
        options = {
            "INFERENCE_PRECISION_HINT": _TYPES[self.target.precision],
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": self.target.threads,
        }
        model = core.read_model(path)
        names = [output.get_node().get_friendly_name().split("/sink_port")[0] for output in model.outputs]
        return core.compile_model(model, "CPU", options).create_infer_request(), names

    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        request, names = session
        outputs = request.infer(inputs, share_inputs=True)
        return dict(zip(names, outputs.to_tuple(), strict=True))
