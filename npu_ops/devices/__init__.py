"""Each device's way to compute the operators. The arguments have been checked, and angles of boxes are clockwise."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from torch import Tensor

from npu_ops.kernels import binding
from samesight.plugin.system import brief, check_triton

_OWN = {"cpu": "cpu", "cuda": "cuda", "npu": "ascend"}
_STARTS: dict[str, Callable[[], object]] = {"cpu": binding.library, "cuda": check_triton}


class Sampling(NamedTuple):
    """RoIAlign's arguments."""

    spatial_scale: float
    sampling_ratio: int
    pooled_height: int
    pooled_width: int
    aligned: bool
    clockwise: bool


class Backend(Protocol):
    """Features, rois and gradients share a type, float32 or float64. No tensor is empty."""

    def roi_align(self, features: Tensor, rois: Tensor, sampling: Sampling) -> Tensor: ...

    def roi_align_backward(
        self, grad: Tensor, rois: Tensor, shape: list[int], sampling: Sampling
    ) -> Tensor: ...

    def overlaps(self, first: Tensor, second: Tensor, of_first: bool, aligned: bool) -> Tensor: ...

    def survivors(self, boxes: Tensor, groups: Tensor, threshold: float) -> Tensor:
        """Whether NMS keeps each box. They come in order of their group, and best first within it."""


@cache
def backend(device_type: str) -> Backend:
    try:
        if start := _STARTS.get(device_type):
            start()
        module = import_module(f"npu_ops.devices.{_OWN.get(device_type, 'plain')}")
    # mx_driving can be installed and still fail to import, with any error, as when CANN's libraries are missing.
    except Exception as error:
        logging.getLogger("samesight").warning(
            "npu_ops takes its slower path in plain torch on %s: %s", device_type, brief(error)
        )
        module = import_module("npu_ops.devices.plain")
    return cast(Backend, module)
