"""A model that is open in some runtime."""

import math
import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgetpu.errors import ArgumentError
from samesight.plugin import Array

RUNTIMES = ("litert", "tflite-runtime")


class TensorInfo(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float
    """A quantised q stands for scale * (q - zero_point). It is 0 if the tensor is not quantised."""
    zero_point: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Session(Protocol):
    """Dropping it closes the model. One thread at a time may use it."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    device: str

    def __init__(self, path: str, device: str, threads: int) -> None: ...

    def run(self, inputs: Sequence[Array]) -> Array:
        """The outputs, dequantised and joined, for contiguous inputs of the tensors' own types and sizes."""

    def reset(self) -> None: ...


def chosen_runtime(name: str | None = None) -> str:
    """The one that is named here or in EDGETPU_RUNTIME, or else the one that is installed."""
    only_legacy = not find_spec("ai_edge_litert") and find_spec("tflite_runtime")
    name = name or os.environ.get("EDGETPU_RUNTIME") or RUNTIMES[bool(only_legacy)]
    runtime = name.strip().lower().replace("_", "-")
    if runtime not in RUNTIMES:
        raise ArgumentError(f"unknown runtime {name!r}. Choose from {', '.join(RUNTIMES)}.")
    return runtime
