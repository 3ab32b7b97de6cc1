"""Resizing as each library does it."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.limits import MAX_PIXELS
from samesight.inputs.settings import Size

_FIXED_ONE = 2048
# OpenCV's and torch's. Pillow's is -0.5.
_CUBIC_SLOPE = -0.75
_Taps = tuple[Array, Array]
"""For each new pixel, some old ones and their weights."""


def resized_across_first(image: Image.Image, size: Size, method: Image.Resampling) -> Image.Image:
    """Pillow rounds between its two passes, and from version 13 it chooses their order. Models know the old one."""
    if size.width * image.height <= MAX_PIXELS:
        image = image.resize((size.width, image.height), method)
    return image.resize(size, method)


def resized(image: Image.Image, size: Size, name: str) -> Image.Image:
    if image.size == size:
        return image
    shrinks = size.width <= image.width and size.height <= image.height
    if name == "opencv-linear":
        return Image.fromarray(_opencv_linear(np.asarray(image), size))
    if taps := {**_TAPS, "opencv-area": _covered if shrinks else _area_enlarged}.get(name):
        return Image.fromarray(_separable(np.asarray(image), size, taps))
    return resized_across_first(image, size, Image.Resampling[name.upper()])


def _separable(pixels: Array, size: Size, taps: Callable[[int, int], _Taps]) -> Array:
    for axis, new in ((0, size.height), (1, size.width)):
        places, weights = taps(pixels.shape[axis], new)
        shape = (-1,) + (1,) * (pixels.ndim - axis - 1)
        pixels = np.asarray(
            sum(
                pixels.take(own, axis, mode="clip") * weight.astype(np.float32).reshape(shape)
                for own, weight in zip(places, weights, strict=True)
            )
        )
    return np.asarray((pixels + 0.5).clip(0, 255), np.uint8)


def _linear(at: Array) -> _Taps:
    return at.astype(np.intp) + np.arange(2)[:, None], np.stack([1 - at % 1, at % 1])


def _cubic(old: int, new: int) -> _Taps:
    at = (np.arange(new) + 0.5) * old / new - 0.5
    places = np.floor(at).astype(np.intp) + np.arange(-1, 3)[:, None]
    x, a = np.abs(places - at), _CUBIC_SLOPE
    return places, np.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * (x - 2) ** 2)


def _covered(old: int, new: int) -> _Taps:
    starts = np.arange(new) * old / new
    places = starts.astype(np.intp) + np.arange(old // new + 2)[:, None]
    return places, (np.minimum(places + 1, starts + old / new) - np.maximum(places, starts)).clip(
        0
    ) * new / old


def _area_enlarged(old: int, new: int) -> _Taps:
    first = np.floor(np.arange(new) * (1 / (new / old)))
    return _linear(first + (np.arange(new) + 1 - (first + 1) * new / old).clip(0) % 1)


_TAPS: dict[str, Callable[[int, int], _Taps]] = {
    "opencv-nearest": lambda old, new: _linear(np.floor(np.arange(new) * (1 / (new / old)))),
    "opencv-cubic": _cubic,
    "aligned-linear": lambda old, new: _linear(np.linspace(0, old - 1, new)),
    "asymmetric-linear": lambda old, new: _linear(np.arange(new) * old / new),
}


def _opencv_linear(pixels: Array, size: Size) -> Array:
    """OpenCV's INTER_LINEAR, with which YOLO is trained, in its own fixed-point arithmetic.

    Pillow widens its filters when it shrinks an image, and OpenCV does not.
    """
    left, right, rightness = _neighbours(pixels.shape[1], size.width)
    upper, lower, lowness = _neighbours(pixels.shape[0], size.height)
    colour = (1,) * (pixels.ndim - 2)
    rightness, lowness = rightness.reshape(-1, *colour), lowness.reshape(-1, 1, *colour)

    def share(rows: Array, weight: Array) -> Array:
        across = rows.take(left, 1) * (_FIXED_ONE - rightness) + rows.take(right, 1) * rightness
        return np.asarray((across >> 4) * weight >> 16)

    total = share(pixels[upper], _FIXED_ONE - lowness) + share(pixels[lower], lowness)
    return np.asarray((total + 2) >> 2, np.uint8)


def _neighbours(old: int, new: int) -> tuple[Array, Array, Array]:
    """For each new pixel, the old ones on either side and the second one's weight."""
    at = ((np.arange(new) + 0.5) * old / new - 0.5).astype(np.float32)
    first = np.floor(at).astype(np.intp)
    weight = np.rint((at - first) * _FIXED_ONE).astype(np.int32)
    return first.clip(0, old - 1), (first + 1).clip(0, old - 1), weight
