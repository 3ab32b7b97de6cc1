"""Preprocessing by the user's own function, and finding where that puts the image."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.arrays import Array, as_array
from samesight.base.errors import explained
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size
from samesight.inputs.user_function import UserFunction

_SIZES_KEPT = 4096
# A marker's edges are found to within a pixel or so.
_SLACK = 2


def prepared(image: Image.Image, own: UserFunction, settings: Settings) -> tuple[Array, Placement]:
    """The function gets (height, width, 3) bytes, in the order of `channels`."""
    pixels = np.array(np.asarray(image)[..., :: -1 if settings.channels == "bgr" else 1], order="C")
    with explained(f"{own} failed", "It gets (height, width, 3) bytes, and must return the model's input."):
        batch = _called(own.function, pixels)
        placement = _placement(own.function, Size(*image.size))
    return np.ascontiguousarray(batch if settings.layout == "nchw" else np.moveaxis(batch, 1, 3)), placement


def _called(function: Callable[[Array], Any], pixels: Array) -> Array:
    """A batch of one with its channels first, whichever layout the function gives."""
    batch = as_array(function(pixels))
    if (
        batch.dtype.kind not in "iuf"
        or batch.ndim not in (3, 4)
        or batch.shape[:-3] not in ((), (1,))
        or not {1, 3} & {*batch.shape[-3::2]}
    ):
        raise ValueError(f"it gave {batch.dtype} {list(batch.shape)}, and not one image")
    batch = batch.reshape(1, *batch.shape[-3:]).astype(np.float32)
    return batch if batch.shape[1] in (1, 3) else np.moveaxis(batch, 3, 1)


@lru_cache(_SIZES_KEPT)
def _placement(function: Callable[[Array], Any], image: Size) -> Placement:
    """A marker and its negative differ wherever the image lies, and the sign shows where the marker lies."""
    marker = np.zeros((image.height, image.width, 3), np.uint8)
    low = [side * 3 // 8 for side in image]
    marker[low[1] : image.height - low[1], low[0] : image.width - low[0]] = 255
    change = _called(function, marker.copy()) - _called(function, 255 - marker)
    plane = change[0].mean(axis=0)
    if not np.abs(plane).max() > 0:
        raise ValueError("its result does not depend on the image")
    spans = [_span(plane if axis == 0 else plane.T, image[axis], low[axis]) for axis in (0, 1)]
    (left, width), (top, height) = spans
    return Placement(image, Size(width, height), Size(*plane.shape[::-1]), (left, top))


def _span(plane: Array, length: int, margin: int) -> tuple[int, int]:
    """Where the image starts along the plane's second axis, and its length there. A crop starts before 0."""
    covered, marked = (np.flatnonzero(each.any(axis=0)) for each in (plane != 0, plane > 0))
    start, shown = int(covered[0]), int(covered[-1] + 1 - covered[0])
    if not len(marked):
        return start, shown
    gain = (marked[-1] + 1 - marked[0]) / (length - 2 * margin)
    if abs(marked[0] - start - margin * shown / length) <= _SLACK:
        return start, shown
    return round(marked[0] - margin * gain), max(round(length * gain), 1)
