"""From a decoded image to a model's input."""

import numpy as np
from PIL import Image

from samesight.errors import SamesightError
from samesight.inputs.images import MAX_PIXELS
from samesight.models.geometry import Placement, place, sample
from samesight.models.settings import Settings, Size
from samesight.results.types import Array

_LETTERBOX_GRAY = 114


def preprocess(image: Image.Image, settings: Settings) -> tuple[Array, Placement]:
    """A float32 batch of one, in the settings' layout."""
    placement = place(Size(*image.size), settings)
    if placement.resized.width * placement.resized.height > MAX_PIXELS:
        raise SamesightError(
            f"resized to {placement.resized}, it is over the limit of {MAX_PIXELS:,} pixels."
        )
    resized = _resized(
        image.convert("L") if settings.channels == "gray" else image, placement.resized, settings.filter
    )
    if placement.resized != placement.input:
        canvas = Image.new(resized.mode, placement.input, (_LETTERBOX_GRAY,) * len(resized.mode))
        canvas.paste(resized, placement.corner)
        resized = canvas
    bands = resized.split()[:: -1 if settings.channels == "bgr" else 1]
    width, height = placement.input
    channels_first = settings.layout == "nchw"
    batch = np.empty(
        (1, len(bands), height, width) if channels_first else (1, height, width, len(bands)), np.float32
    )
    planes = batch[0] if channels_first else np.moveaxis(batch[0], 2, 0)
    mean, std = (np.broadcast_to(values, len(bands)) for values in (settings.mean, settings.std))
    for index, band in enumerate(bands):
        np.subtract(np.asarray(band), np.float32(mean[index] * settings.scale), out=planes[index])
        planes[index] /= np.float32(std[index] * settings.scale)
    return batch, placement


def _resized(image: Image.Image, size: Size, name: str) -> Image.Image:
    if image.size == size:
        return image
    if name != "opencv-linear":
        return image.resize(size, Image.Resampling[name.upper()])
    # Pillow widens its filters when it shrinks an image. OpenCV, with which YOLO is trained, does not.
    xs, ys = ((np.arange(new) + 0.5) * old / new for old, new in zip(image.size, size, strict=True))
    return Image.fromarray((sample(np.asarray(image), xs, ys) + 0.5).astype(np.uint8))
