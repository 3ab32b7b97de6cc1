"""Where and how a model is to run."""

import logging
import platform
from dataclasses import dataclass

import torch

from samesight import SamesightError
from samesight.plugin.system import hardware
from samesight.plugin.torch import check_torch

# The type of the feature maps. int8 layers quantise their input as they read it.
FEATURE_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.float32}
_MATRIX_UNITS = {"bf16": "amx_bf16", "fp16": "amx_fp16"}


@dataclass(frozen=True)
class Target:
    """`detect_target` makes one."""

    device: str
    precision: str
    convolutions: str
    """Whose: "own", or "torch" for cuDNN's and oneDNN's."""

    def machine(self) -> str:
        """What a program for this target needs of its machine."""
        processor = " ".join([platform.machine(), *sorted(filter(_is_vector_flag, hardware.cpu_flags()))])
        if self.device == "cpu":
            return processor
        return f"{torch.cuda.get_device_name(self.device)} on {processor}"


def _is_vector_flag(flag: str) -> bool:
    return flag.startswith(("sse", "avx", "amx", "fma", "f16c", "bmi", "asimd", "sve", "bf16"))


def _has_usable_gpu() -> bool:
    try:
        return torch.cuda.is_available() and check_torch("cuda:0", "fp32", "detectors")
    except SamesightError as error:
        logging.getLogger("samesight").warning("Using the CPU, since %s", error)
        return False


def detect_target(
    precision: str = "fp32", device: str | None = None, convolutions: str | None = None
) -> Target:
    """This machine's GPU if it has one, or else its processor.

    precision: "fp32", "bf16", "fp16" or, on the CPU, "int8".
    convolutions: "own" or "torch"; by default, whichever is faster here.
    """
    precision = str(precision).lower()
    if precision not in FEATURE_TYPES:
        raise SamesightError(f"unknown precision {precision!r}. Choose from {', '.join(FEATURE_TYPES)}.")
    device = str(device or ("cuda" if precision != "int8" and _has_usable_gpu() else "cpu")).lower()
    if device != "cpu":
        known = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        device = "cuda:0" if device == "cuda" else device
        if device not in known:
            raise SamesightError(
                f"torch finds no device {device} on this machine. Choose from {', '.join(known)}."
            )
        check_torch(device, "fp32", "detectors")
    # Only oneDNN uses Intel's matrix units, which are several times faster than vectors.
    theirs = device != "cpu" or _MATRIX_UNITS.get(precision) in hardware.cpu_flags()
    convolutions = convolutions or ("torch" if theirs else "own")
    if convolutions not in ("torch", "own") or (convolutions == "own" and device != "cpu"):
        raise SamesightError(f"convolutions is {convolutions!r}. Use 'torch', or on the CPU 'own'.")
    if precision == "int8" and convolutions != "own":
        raise SamesightError("int8 runs on the CPU's own convolutions only. On a GPU, use fp16.")
    return Target(device, precision, convolutions)
