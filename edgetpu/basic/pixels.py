"""From a Pillow image or a file to pixels of a model's size."""

import os
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from edgetpu.errors import ArgumentError
from edgetpu.runtimes.binding import library
from samesight.plugin import Array, Size, StrPath
from samesight.plugin.vision import open_reduced, upright_rgb

ImageLike = Image.Image | StrPath


class Fitted(NamedTuple):
    pixels: Array
    """(height, width, channels) uint8."""
    original: Size
    """Of the upright image."""
    filled: tuple[float, float]
    """The share of the width and of the height that the image takes. The rest is black."""


def fitted(
    image: ImageLike, size: Size, channels: int, keep_aspect_ratio: bool, resample: int | None
) -> Fitted:
    upright, original = _upright(image, size)
    inner = within(original, size) if keep_aspect_ratio else size
    if channels == 1:
        upright = upright.convert("L")
    if resample is None:
        pixels = _bilinear(np.atleast_3d(np.asarray(upright)), inner)
    else:
        pixels = np.atleast_3d(np.asarray(upright.resize(inner, resample)))
    if inner != size:
        pixels = np.pad(pixels, ((0, size.height - inner.height), (0, size.width - inner.width), (0, 0)))
    return Fitted(pixels, original, (inner.width / size.width, inner.height / size.height))


def within(image: Size, frame: Size) -> Size:
    """The largest size of the image's proportions that the frame holds."""
    if image.width * frame.height > image.height * frame.width:
        return Size(frame.width, max(image.height * frame.width // image.width, 1))
    return Size(max(image.width * frame.height // image.height, 1), frame.height)


def _upright(image: ImageLike, size: Size) -> tuple[Image.Image, Size]:
    if isinstance(image, str | os.PathLike):
        return open_reduced(image, max(size))
    if not isinstance(image, Image.Image) or 0 in image.size:
        raise ArgumentError(
            f"{image!r:.60} is not an image. Give a Pillow image with pixels, or a file's path."
        )
    if image.mode != "RGB" or image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = upright_rgb(image.copy())
    return image, Size(*image.size)


def _bilinear(pixels: Array, size: Size) -> Array:
    """TFLite's, as the C++ kit has it."""
    resized = np.empty((size.height, size.width, pixels.shape[2]), np.uint8)
    arrays = (
        np.ascontiguousarray(pixels),
        np.array(pixels.shape, np.intc),
        resized,
        np.array(resized.shape, np.intc),
    )
    library().coral_resize(*(array.ctypes.data for array in arrays))
    return resized
