"""Each device's way to compute the operators. The arguments have been checked, and angles of boxes are clockwise."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple, Protocol, cast

from torch import Tensor

_OWN = {"cpu": ("cpu", "numpy"), "cuda": ("cuda", "triton"), "npu": ("ascend", "mx_driving")}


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
    name, needs = _OWN.get(device_type, ("plain", "torch"))
    return cast(Backend, import_module(f"npu_ops.devices.{name if find_spec(needs) else 'plain'}"))
