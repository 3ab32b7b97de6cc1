"""A file's inputs, and what those other than the image are fed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.inputs.geometry import Placement


class Input(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    """None for an axis of any length."""
    role: str = ""
    """One of `ROLES`, or numbers. The image has none."""

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(str(length or '?') for length in self.shape)}]"


OF_THE_IMAGE: Mapping[str, Callable[[Placement], Sequence[float]]] = {
    "width-height": lambda placement: placement.at_image_scale().input,
    "height-width": lambda placement: placement.at_image_scale().input[::-1],
    "scale": lambda placement: np.divide(placement.resized, placement.image).tolist()[::-1],
}
"""A model that is given one of these answers in the image's pixels. A size includes any padding."""
_OF_THE_INPUT: Mapping[str, Callable[[Placement], Sequence[float]]] = {
    "input-width-height": lambda placement: placement.input,
    "input-height-width": lambda placement: placement.input[::-1],
}
ROLES = (*OF_THE_IMAGE, *_OF_THE_INPUT, "image")
USUAL_ROLES = {
    "pixel_mask": "1",
    "orig_target_sizes": "width-height",
    "im_shape": "input-height-width",
    "image_shape": "height-width",
    "scale_factor": "scale",
}


def has_channels_first(shape: Sequence[int | None]) -> bool:
    return shape[-3] in (1, 3) or shape[-1] not in (1, 3)


def image_first(name: str, inputs: Sequence[Input]) -> tuple[Input, ...]:
    images = [each for each in inputs if len(each.shape) in (3, 4) and each.name not in USUAL_ROLES]
    if not images:
        raise SamesightError(
            f"{name} takes {', '.join(map(str, inputs)) or 'no input'}. "
            "Export it with one image input, such as [1, 3, height, width]."
        )
    image = max(images, key=lambda each: (3 in each.shape[-3::2], len(each.shape)))
    return image, *(
        each._replace(role=USUAL_ROLES.get(each.name, "")) for each in inputs if each is not image
    )


def with_roles(name: str, inputs: Sequence[Input], roles: Mapping[str, str]) -> tuple[Input, ...]:
    image, *others = inputs
    others = [each._replace(role=roles.get(each.name, each.role).lower()) for each in others]
    for each in others:
        if each.role not in ROLES and not _numbers(each.role):
            raise SamesightError(
                f"{name} takes {', '.join(map(str, inputs))}. "
                f"Say what {each.name} gets with --inputs {each.name}=VALUE, "
                f"where VALUE is numbers or one of {', '.join(ROLES)}."
            )
    return image, *others


def _numbers(text: str) -> list[float]:
    try:
        return list(map(float, text.split()))
    except ValueError:
        return []


def value_of(other: Input, images: Array, placements: Sequence[Placement]) -> Array:
    """images: the batch, whose spare slots hold the last of the placements' images."""
    if other.role == "image":
        return images.astype(other.dtype).reshape(images.shape[-len(other.shape) :])
    measure = OF_THE_IMAGE.get(other.role) or _OF_THE_INPUT.get(other.role)
    rows = [measure(placement) for placement in placements] if measure else [_numbers(other.role)]
    values = np.array(rows).take(range(len(images)), axis=0, mode="clip")
    if len(other.shape) > 2:
        free = (len(images), *[1] * (len(other.shape) - 3), *placements[0].input[::-1])
    else:
        free = values.shape[2 - len(other.shape) :]
    shape = [fixed or length for fixed, length in zip(other.shape, free, strict=True)]
    with explained(f"cannot fill {other} with {other.role}", "Check --inputs."):
        return np.broadcast_to(values if len(shape) == 2 else values[0].squeeze(), shape).astype(
            other.dtype, order="C"
        )
