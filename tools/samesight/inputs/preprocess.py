"""From a decoded image to a model's input."""

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.base.limits import MAX_PIXELS
from samesight.inputs.geometry import Placement, place
from samesight.inputs.mean_image import mean_image
from samesight.inputs.settings import Settings, Size
from samesight.inputs.user_function import UserFunction
from samesight.inputs.user_preprocessing import prepared

_FIXED_ONE = 2048


def preprocess(image: Image.Image, settings: Settings, integers: bool = False) -> tuple[Array, Placement]:
    """A float32 batch of one, in the settings' layout. With `integers`, pixels that need no arithmetic stay uint8."""
    if isinstance(settings.preprocess, UserFunction):
        return prepared(image, settings.preprocess, settings)
    placement = place(Size(*image.size), settings)
    if placement.resized.width * placement.resized.height > MAX_PIXELS:
        raise SamesightError(
            f"resized to {placement.resized}, it is over the limit of {MAX_PIXELS:,} pixels. "
            "Leave it out, or use a smaller --size."
        )
    resized = _resized(
        image.convert("L") if settings.channels == "gray" else image, placement.resized, settings.filter
    )
    if placement.resized != placement.input:
        colour = tuple(map(int, np.broadcast_to(settings.pad_value, 3)))
        canvas = Image.new("RGB", placement.input, colour)
        canvas = canvas if resized.mode == "RGB" else canvas.convert(resized.mode)
        canvas.paste(resized, (int(placement.corner[0]), int(placement.corner[1])))
        resized = canvas
    bands = resized.split()[:: -1 if settings.channels == "bgr" else 1]
    width, height = placement.input
    channels_first = settings.layout == "nchw"
    if (
        integers
        and not settings.mean_file
        and (settings.scale, *set(settings.mean), *set(settings.std)) == (1, 0, 1)
    ):
        pixels = np.asarray(Image.merge(resized.mode, bands)).reshape(1, height, width, -1)
        return (np.ascontiguousarray(np.moveaxis(pixels, 3, 1)) if channels_first else pixels), placement
    batch = np.empty(
        (1, len(bands), height, width) if channels_first else (1, height, width, len(bands)), np.float32
    )
    planes = batch[0] if channels_first else np.moveaxis(batch[0], 2, 0)
    mean, std = (np.broadcast_to(values, len(bands)) for values in (settings.mean, settings.std))
    for index, band in enumerate(bands):
        np.subtract(np.asarray(band), np.float32(mean[index] * settings.scale), out=planes[index])
        if settings.mean_file:
            planes[index] -= mean_image(settings.mean_file, placement.input, len(bands))[index]
        planes[index] /= np.float32(std[index] * settings.scale)
    return batch, placement


def resized_across_first(image: Image.Image, size: Size, method: Image.Resampling) -> Image.Image:
    """Pillow rounds between its two passes, and from version 13 it chooses their order. Models know the old one."""
    if size.width * image.height <= MAX_PIXELS:
        image = image.resize((size.width, image.height), method)
    return image.resize(size, method)


def _resized(image: Image.Image, size: Size, name: str) -> Image.Image:
    if image.size == size:
        return image
    if name != "opencv-linear":
        return resized_across_first(image, size, Image.Resampling[name.upper()])
    return Image.fromarray(_opencv_linear(np.asarray(image), size))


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
