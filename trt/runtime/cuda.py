"""CUDA's runtime, with errors as exceptions and memory that frees itself."""

import ctypes
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from samesight import SamesightError
from samesight.plugin import Array, require
from samesight.plugin.system import install_hint

# cudaStreamLegacy, which is also DLPack's number for it.
_DEFAULT_STREAM = 1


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


@contextmanager
def using(gpu: int) -> Iterator[None]:
    """CUDA keeps the current GPU for each thread, and torch goes by it too. The caller gets its own back."""
    try:
        before = call("cudaGetDevice")
        call("cudaSetDevice", gpu)
    except (SamesightError, RuntimeError) as error:
        cause = str(error).partition(". ")[0]
        advice = "Check nvidia-smi"
        if "InsufficientDriver" in cause:
            advice += f". With a driver for CUDA 12, run {install_hint('tensorrt-cu12')}"
        raise SamesightError(
            f"cuda:{gpu} is missing ({cause}). {advice}, or ask for device='cpu'."
        ) from error
    try:
        yield
    finally:
        if before != gpu:
            call("cudaSetDevice", before)


def _properties(gpu: int) -> Any:
    with using(gpu):
        return call("cudaGetDeviceProperties", gpu)


def describe(gpu: int) -> str:
    """What an engine is tied to."""
    found = _properties(gpu)
    return f"{found.name.decode().rstrip(chr(0))}, {architecture(gpu)}, {found.multiProcessorCount} SMs"


def architecture(gpu: int) -> str:
    found = _properties(gpu)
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


class Loan:
    """Memory that the caller keeps. When it is done, that serves the next call, since cudaFree waits for the device."""

    def __init__(self, size: int, spare: deque[DeviceMemory]) -> None:
        if spare and spare[0].size >= size:
            self.memory = spare.popleft()
            # Its last reader may have let go of it with kernels still to run.
            call("cudaStreamSynchronize", _DEFAULT_STREAM)
        else:
            self.memory = DeviceMemory(size)
        self._hand_back = weakref.finalize(self, spare.append, self.memory)

    def read_on(self, stream: int | None) -> DeviceMemory:
        """Another stream than the default may be gone before we could wait for it, so that memory is freed."""
        if stream not in (None, _DEFAULT_STREAM):
            self._hand_back.detach()
        return self.memory


class PinnedMemory:
    def __init__(self, size: int) -> None:
        self.size = max(size, 1)
        self.address = int(call("cudaMallocHost", self.size))
        freed_with(self, "cudaFreeHost", self.address)
        self._bytes: Any = (ctypes.c_byte * self.size).from_address(self.address)

    def view(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """It must not outlive this object."""
        return np.ndarray(shape, dtype, self._bytes)
