"""An engine's inputs and outputs, each with its memory on the GPU and pinned on the host."""

import math
from collections import deque
from typing import Any

import numpy as np

from samesight import SamesightError
from samesight.plugin import Array
from trt.nodes import Node, Shape
from trt.runtime import cuda
from trt.runtime.dlpack import DeviceArray, DeviceView

_TYPES = {"FLOAT": "float32", "HALF": "float16", "BF16": "bfloat16"}
_TYPES |= {name.upper(): name for name in ("int8", "int32", "int64", "uint8", "bool")}


def describe(trt: Any, engine: Any, name: str) -> Node:
    kind = engine.get_tensor_dtype(name).name
    if kind not in _TYPES or engine.get_tensor_format(name) != trt.TensorFormat.LINEAR:
        raise SamesightError(
            f"{name} is packed, or of the type {kind}. Build the engine with plain linear tensors."
        )
    if kind == "BF16":
        # It gives NumPy that type.
        import ml_dtypes  # noqa: F401
    shape = tuple(None if length < 0 else length for length in engine.get_tensor_shape(name))
    least = most = None
    if None in shape and engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
        least, _, most = map(tuple, engine.get_tensor_profile_shape(name, 0))
    return Node(name, shape, np.dtype(_TYPES[kind]), least, most)


class Tensor:
    """Its memory only grows, so its address seldom changes."""

    def __init__(self, node: Node, on_host: bool) -> None:
        """on_host: TensorRT reads or writes it there, as it does a tensor that holds a shape."""
        self.name, self.dtype, self.on_host = node.name, node.dtype, on_host
        self.shape: Shape = ()
        self._device: cuda.DeviceMemory | None = None
        self._pinned: cuda.PinnedMemory | None = None
        self._spare: deque[cuda.DeviceMemory] = deque(maxlen=1)

    @property
    def size(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    @property
    def address(self) -> int:
        return self._host().address if self.on_host else self.reserve(self.size)

    def reserve(self, size: int) -> int:
        if self._device is None or self._device.size < size:
            self._device = None
            self._device = cuda.DeviceMemory(size)
        return self._device.address

    def upload(self, values: Array | DeviceView, stream: int) -> None:
        self.shape = values.shape
        if isinstance(values, DeviceView):
            cuda.copy(self.address, values.address, self.size, stream)
            if self.on_host:
                cuda.call("cudaStreamSynchronize", stream)
            return
        self._host().view(self.shape, self.dtype)[...] = values
        if not self.on_host:
            cuda.copy(self.address, self._host().address, self.size, stream)

    def start_download(self, stream: int) -> Array:
        """A view that holds the values once the stream is done, and until the next call."""
        if not self.on_host:
            cuda.copy(self._host().address, self.address, self.size, stream)
        return self._host().view(self.shape, self.dtype)

    def start_copy(self, stream: int, gpu: int) -> DeviceArray:
        loan = cuda.Loan(self.size, self._spare)
        cuda.copy(loan.memory.address, self.address, self.size, stream)
        return DeviceArray(loan, self.shape, self.dtype, gpu)

    def _host(self) -> cuda.PinnedMemory:
        if self._pinned is None or self._pinned.size < self.size:
            self._pinned = cuda.PinnedMemory(self.size)
        return self._pinned


def allocator_for(trt: Any, tensor: Tensor) -> Any:
    """For an output whose shape depends on the data. cudaMalloc's alignment of 256 is all that TensorRT asks."""

    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
            try:
                return tensor.reserve(size)
            except SamesightError:
                # TensorRT then fails the run.
                return 0

        def reallocate_output_async(
            self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
        ) -> int:
            return self.reallocate_output(tensor_name, memory, size, alignment)

        def notify_shape(self, tensor_name: str, shape: Any) -> None:
            tensor.shape = tuple(shape)

    return Allocator()
