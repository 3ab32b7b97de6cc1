"""Memory for the CPU kernels' results.

A feature map is tens of megabytes, which malloc maps afresh each time. Faulting those pages in takes longer than
most layers' arithmetic, so blocks are kept and used again.
"""

import math
import threading
import weakref
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

_ALIGNMENT = 64
# Smaller blocks malloc keeps by itself.
_LEAST_BYTES = 2**17
# A block is not lent for less than this part of it, and is replaced for a need this much larger.
_FIT = 0.4

_idle: list[NDArray[np.uint8]] = []
# A finaliser can run at any moment, also while the lock is held, so it only appends here.
_returned: deque[NDArray[np.uint8]] = deque()
_lock = threading.Lock()


def empty(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _LEAST_BYTES:
        return torch.empty(*shape, dtype=dtype)
    block = _take(size + _ALIGNMENT)
    loan = _aligned(block, size)
    weakref.finalize(loan, _returned.append, block)
    return torch.from_numpy(loan).view(dtype).view(*shape)


def lasting(size: int) -> torch.Tensor:
    """Bytes for packed weights. NumPy asks for huge pages, which spare the TLB while they are streamed."""
    return torch.from_numpy(_aligned(np.empty(size + _ALIGNMENT, np.uint8), size))


def release() -> None:
    """Give back the blocks that no tensor uses."""
    with _lock:
        _returned.clear()
        _idle.clear()


def _aligned(block: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    start = -block.ctypes.data % _ALIGNMENT
    return block[start : start + size]


def _take(size: int) -> NDArray[np.uint8]:
    with _lock:
        while _returned:
            _idle.append(_returned.popleft())
        _idle.sort(key=len)
        place = bisect_left(_idle, size, key=len)
        if place < len(_idle) and size >= _FIT * len(_idle[place]):
            return _idle.pop(place)
        # Otherwise images of ever larger sizes would each leave their blocks behind.
        if place and len(_idle[place - 1]) >= _FIT * size:
            del _idle[place - 1]
    return np.empty(size, np.uint8)
