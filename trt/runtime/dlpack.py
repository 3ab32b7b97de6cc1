"""Arrays on a GPU, in and out through DLPack."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np

from samesight import SamesightError
from samesight.plugin import explained
from trt.runtime.cuda import Loan

_CUDA, _CUDA_MANAGED = 2, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_BFLOAT, _BOOL = 4, 6


class _Tensor(ctypes.Structure):
    """DLTensor, with which a capsule's DLManagedTensor starts."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.POINTER(_Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_device(array: Any) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)


class DeviceView(NamedTuple):
    """Another library's array."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    capsule: Any
    """It keeps the memory, and gives it back when it goes."""

    @classmethod
    def of(cls, array: Any, stream: int, name: str) -> "DeviceView":
        """The library makes `stream` wait until the values are there."""
        with explained(f"cannot take the input {name} through DLPack", "Detach it, or copy it to the host."):
            capsule = array.__dlpack__(stream=stream)
            tensor = _pointer_in(capsule, b"dltensor").contents
            dtype = np.dtype("bool" if tensor.code == _BOOL else f"{_KINDS[tensor.code]}{tensor.bits}")
        shape = tuple(tensor.shape[: tensor.ndim])
        for axis, length in enumerate(shape if tensor.strides else ()):
            if length > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :]):
                raise SamesightError(
                    f"the input {name} is not contiguous. Make a contiguous copy on the GPU."
                )
        return cls((tensor.data or 0) + tensor.byte_offset, shape, dtype, capsule)


class DeviceArray:
    """An output on the GPU, for `torch.from_dlpack` and its like. Its memory lasts as long as it or they need it."""

    def __init__(self, memory: Loan, shape: tuple[int, ...], dtype: np.dtype[Any], gpu: int) -> None:
        self.shape, self.dtype, self._loan, self._gpu = shape, dtype, memory, gpu

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._gpu

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> Any:
        """The values are complete already, so no stream has to wait."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only shared where it is. Copy what from_dlpack gives.")
        # NumPy makes the capsule, and keeps the memory's owner until its reader is done. It never reads the values.
        memory, is_bfloat = self._loan.read_on(stream), self.dtype.name == "bfloat16"
        bytes_there: Any = (ctypes.c_byte * memory.size).from_address(memory.address)
        bytes_there.owner = self._loan
        # NumPy's DLPack has no bf16.
        capsule = np.ndarray(self.shape, np.uint16 if is_bfloat else self.dtype, bytes_there).__dlpack__()
        tensor = _pointer_in(capsule, b"dltensor").contents
        if is_bfloat:
            tensor.code = _BFLOAT
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule
