"""What the runners that execute in torch share."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from samesight.errors import SamesightError, require
from samesight.results.types import Array, as_array
from samesight.runners import hardware
from samesight.runners.base import Target

_DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def check_torch(device: str, precision: str, extra: str) -> bool:
    torch = require("torch", extra)
    if device == "cpu":
        return hardware.cpu_has(precision)
    if not torch.cuda.is_available():
        raise SamesightError(
            f"torch {torch.__version__} cannot use {device}. Install a CUDA build that suits the driver."
        )
    return precision != "bf16" or bool(torch.cuda.get_device_capability(device) >= (8, 0))


def on_device(module: Any, device: str) -> Any:
    """The model's own module stays on the CPU, where other runners expect it."""
    return module if device == "cpu" else copy.deepcopy(module).to(device)


def autocast(target: Target) -> Any:
    """Half precision as people ship it: in products and convolutions, with softmax and norms left in fp32."""
    import torch

    half = target.precision != "fp32"
    dtype = getattr(torch, _DTYPES[target.precision]) if half else None
    return torch.autocast(target.device.partition(":")[0], dtype, enabled=half)


@contextmanager
def configured(target: Target) -> Iterator[None]:
    """The target's threads, and true fp32: cuDNN's default, TF32, keeps only as many bits as fp16."""
    import torch

    threads = torch.get_num_threads()
    backends: list[Any] = [torch.backends.cudnn, torch.backends.cuda.matmul] if target.device != "cpu" else []
    allowed = [backend.allow_tf32 for backend in backends]
    torch.set_num_threads(target.threads)
    for backend in backends:
        backend.allow_tf32 = False
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        for backend, value in zip(backends, allowed, strict=True):
            backend.allow_tf32 = value


def as_arrays(outputs: Mapping[str, Any]) -> dict[str, Array]:
    return {name: as_array(tensor) for name, tensor in outputs.items()}
