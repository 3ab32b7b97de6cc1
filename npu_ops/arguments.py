"""Checks of what callers pass."""

import math
from typing import Any

import torch
from torch import Tensor

from samesight import SamesightError

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
BOX = "cx, cy, w, h, angle"


class BadArgument(SamesightError, ValueError):
    pass


def described(value: Any) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def described_by(layer: object, *names: str) -> str:
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)


def as_rows(name: str, value: Any, fields: str = BOX, *, batched: bool = False) -> Tensor:
    """A tensor of floats with one number for each field in its last axis."""
    count = len(fields.split(","))
    if isinstance(value, Tensor) and value.ndim == 1 and value.shape[0] == 0:
        value = value.reshape(0, count)
    if (
        not isinstance(value, Tensor)
        or value.is_complex()
        or (value.ndim < 1 if batched else value.ndim != 2)
        or value.shape[-1] != count
    ):
        raise BadArgument(
            f"{name} is {described(value)}. Give a tensor of [{'...' if batched else 'n'}, {count}]: {fields}."
        )
    return value if value.dtype in FLOATS else value.float()


def check_one_device(**tensors: Tensor | None) -> None:
    devices = {name: tensor.device for name, tensor in tensors.items() if tensor is not None}
    if len(set(devices.values())) > 1:
        places = ", ".join([f"{name} on {device}" for name, device in devices.items()])
        raise BadArgument(f"the tensors are on several devices: {places}. Move them to one.")


def check_threshold(iou_threshold: float) -> None:
    if math.isnan(iou_threshold):
        raise BadArgument("iou_threshold is NaN. Give a number from 0 to 1.")


def working_type(dtype: torch.dtype) -> torch.dtype:
    """Half precision is only for storage."""
    return torch.promote_types(dtype, torch.float32)


def finest_type(device: torch.device) -> torch.dtype:
    return torch.float64 if device.type in ("cpu", "cuda") else torch.float32


def turned(boxes: Tensor, factor: float) -> Tensor:
    """With the angle, which is the last number, multiplied."""
    return boxes if factor == 1 else torch.cat([boxes[..., :-1], boxes[..., -1:] * factor], -1)
