"""Comparing `Instances`, ours or Detectron2's, row by row."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from detectors.instances import Instances

_BOX_FACTOR = 100


def convert_scripted_instances(instances: Any) -> Instances:
    """From the object that a scripted Detectron2 model returns. Fields that were never set are left out."""
    if not hasattr(instances, "image_size"):
        raise AssertionError(f"Expected Instances, but got {type(instances).__name__}.")
    if hasattr(instances, "_field_names"):
        fields = {name: getattr(instances, f"_{name}", None) for name in instances._field_names}
    else:
        fields = instances.get_fields()
    return Instances(instances.image_size, **{name: x for name, x in fields.items() if x is not None})


def assert_instances_allclose(
    input: Any, other: Any, *, rtol: float = 1e-5, msg: str = "", size_as_tensor: bool = False
) -> None:
    """Boxes must agree within 100 * rtol, other floats within rtol * their largest in `input`, and the rest exactly.

    size_as_tensor: compare image sizes by value, as a traced model's, which are tensors, need.
    """
    first, second = map(convert_scripted_instances, (input, other))
    problem = _size_problem(first.image_size, second.image_size, size_as_tensor) or _field_problem(
        first.get_fields(), second.get_fields(), rtol
    )
    if problem:
        raise AssertionError(f"{msg.rstrip() or 'Two Instances are different!'} {problem}")


def _size_problem(first: Any, second: Any, as_tensor: bool) -> str | None:
    if as_tensor:
        same = torch.as_tensor(first).tolist() == torch.as_tensor(second).tolist()
    else:
        same = tuple(first) == tuple(second)
    return None if same else f"image_size is {first} vs. {second}!"


def _field_problem(first: dict[str, Any], second: dict[str, Any], rtol: float) -> str | None:
    if first.keys() != second.keys():
        return f"Fields are {sorted(first)} vs {sorted(second)}!"
    for name in sorted(first):
        if difference := _difference(name, first[name], second[name], rtol):
            return f"Field {name} {difference}!"
    return None


def _difference(name: str, first: Any, second: Any, rtol: float) -> str | None:
    if isinstance(first, list):
        return None if first == second else "is different"
    # Detectron2 wraps boxes in a class, and ours are plain tensors.
    is_boxes = hasattr(first, "tensor") or hasattr(second, "tensor") or name.endswith("boxes")
    ours, theirs = (_tensor(name, values) for values in (first, second))
    if ours.shape != theirs.shape:
        return f"has shape {list(ours.shape)} vs. {list(theirs.shape)}"
    if not ours.numel() or not (is_boxes or ours.is_floating_point()):
        return None if bool((ours == theirs).all()) else "is different"
    ours, theirs = ours.double(), theirs.double()
    allowed = rtol * (_BOX_FACTOR if is_boxes else float(ours.nan_to_num(0, 0, 0).abs().max()))
    if torch.allclose(ours, theirs, rtol=0, atol=allowed):
        return None
    return f"differs too much: by {float((ours - theirs).abs().max()):.3g}, where {allowed:.3g} is allowed"


def _tensor(name: str, values: Any) -> Tensor:
    inner = getattr(values, "tensor", values)
    if not isinstance(inner, Tensor | np.ndarray):
        raise ValueError(f"Don't know how to compare the field {name}, of type {type(values).__name__}.")
    return torch.as_tensor(inner).detach().cpu()
