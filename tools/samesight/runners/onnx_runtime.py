"""The `onnxruntime` runner."""

from pathlib import Path
from typing import Any

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, install_hint, require
from samesight.core.plan import Int8Kernels
from samesight.runners.onnx_based import OnnxBased

_CUDA = "CUDAExecutionProvider"


class OnnxRuntime(OnnxBased):
    devices = ("cpu", "cuda")
    mixes = ("fp16", "int8")
    int8_kernels = Int8Kernels(unsigned=True, rounds_outputs=True, casts_weights=True)

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        onnxruntime = require("onnxruntime", "onnxruntime" if device == "cpu" else "onnxruntime-gpu")
        if precision == "bf16":
            raise SamesightError(
                "ONNX Runtime cannot convert a model to bf16. Use openvino:bf16 or compiled:bf16."
            )
        if device != "cpu" and _CUDA not in onnxruntime.get_available_providers():
            raise SamesightError(
                f"this onnxruntime cannot use {device}. Uninstall it, and run {install_hint('onnxruntime-gpu')}."
            )
        if precision == "int8":
            if device != "cpu":
                raise SamesightError(
                    "ONNX Runtime computes in int8 on the CPU only. On a GPU, use tensorrt:int8."
                )
            return hardware.cpu_has(precision)
        # On a CPU it rounds to fp16, and then computes most operators in fp32.
        return precision == "fp32" or device != "cpu"

    @classmethod
    def weight_bits(cls) -> int:
        return hardware.int8_weight_bits()

    def open(self, path: Path) -> Any:
        import onnxruntime

        from samesight.onnx_tools.sessions import exact_options, quiet_options

        # Without VNNI a plan's 8-bit weights would saturate. A file that is int8 runs as it does for its users.
        may_saturate = self.target.precision == "int8" != self.graph.precision and not hardware.cpu_has(
            "int8"
        )
        options = (exact_options if may_saturate else quiet_options)(self.target.threads)
        # Threads that spin on after a run take the processor from the next image's decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = ["CPUExecutionProvider"]
        if self.target.device != "cpu":
            onnxruntime.preload_dlls()
            # Searching for the best convolution anew at each image size would cost more than it saves.
            cuda = {
                "device_id": self.target.device.partition(":")[2],
                "use_tf32": 0,
                "cudnn_conv_algo_search": "HEURISTIC",
            }
            providers.insert(0, (_CUDA, cuda))
        model = self.typed(path) or str(path)
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
        if self.target.device != "cpu" and _CUDA not in session.get_providers():
            raise SamesightError(
                f"ONNX Runtime could not start on {self.target.device}. Install the CUDA and cuDNN that it needs."
            )
        return session

    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        return dict(
            zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True)
        )
