"""A picture as part of a page."""

import base64
import io
from typing import NamedTuple

from PIL import Image


class InputPicture(NamedTuple):
    """An input tensor, in the colours that the model takes its values for."""

    url: str
    size: tuple[int, int]
    """The tensor's width and height."""
    low: float
    high: float


class Inputs(NamedTuple):
    """What the model was fed for one image, and what it expects."""

    fed: InputPicture
    expected: InputPicture
    difference: str | None
    """White where they differ most. None for tensors of two shapes."""
    seen: bool
    """Whether `fed` was seen in a program. Otherwise it was made from the settings or the cause."""


def data_url(image: Image.Image, kind: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
