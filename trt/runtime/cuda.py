"""CUDA's runtime, with errors as exceptions and memory that frees itself."""

import ctypes
import weakref
from typing import Any

import numpy as np

from samesight import SamesightError
from samesight.plugin import Array, require


def runtime() -> Any:
    return require("cuda.bindings.runtime", "tensorrt")


def call(name: str, *arguments: Any) -> Any:
    """The function's result, without its status."""
    status, *results = getattr(runtime(), name)(*arguments)
    if int(status):
        # A failure stays on record until it is asked for, and would be blamed on a later call.
        runtime().cudaGetLastError()
        raise SamesightError(
            f"CUDA's {name} fails with {status.name}. Check nvidia-smi, and the GPU's free memory."
        )
    return results[0] if results else None


def use(gpu: int) -> None:
    """CUDA keeps the current GPU for each thread."""
    try:
        call("cudaSetDevice", gpu)
    except (SamesightError, RuntimeError) as error:
        cause = str(error).partition(". ")[0]
        raise SamesightError(
            f"cuda:{gpu} is missing ({cause}). Check nvidia-smi, or ask for device='cpu'."
        ) from error


def describe(gpu: int) -> str:
    """What an engine is tied to."""
    use(gpu)
    found = call("cudaGetDeviceProperties", gpu)
    return f"{found.name.decode().rstrip(chr(0))}, {architecture(gpu)}, {found.multiProcessorCount} SMs"


def architecture(gpu: int) -> str:
    use(gpu)
    found = call("cudaGetDeviceProperties", gpu)
    return f"SM{found.major}{found.minor}"


def copy(destination: int, source: int, size: int, stream: int) -> None:
    """CUDA tells from the addresses which side each is on."""
    if size:
        call("cudaMemcpyAsync", destination, source, size, runtime().cudaMemcpyKind.cudaMemcpyDefault, stream)


def freed_with(owner: object, function: str, handle: Any) -> Any:
    """Calls CUDA's function when `owner` goes, or when the result is called. At exit CUDA frees everything itself."""
    finalizer = weakref.finalize(owner, getattr(runtime(), function), handle)
    finalizer.atexit = False
    return finalizer


class DeviceMemory:
    def __init__(self, size: int) -> None:
        # TensorRT wants an address for an empty tensor too.
        self.size = max(size, 1)
        self.address = int(call("cudaMalloc", self.size))
        freed_with(self, "cudaFree", self.address)


class PinnedMemory:
    def __init__(self, size: int) -> None:
        self.size = max(size, 1)
        self.address = int(call("cudaMallocHost", self.size))
        freed_with(self, "cudaFreeHost", self.address)
        self._bytes: Any = (ctypes.c_byte * self.size).from_address(self.address)

    def view(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """It must not outlive this object."""
        return np.ndarray(shape, dtype, self._bytes)
