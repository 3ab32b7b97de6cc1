"""From a decoded image to a model's input."""

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.base.limits import MAX_PIXELS
from samesight.inputs import filters
from samesight.inputs.geometry import Placement, place
from samesight.inputs.mean_image import mean_image
from samesight.inputs.settings import Settings, Size
from samesight.inputs.user_function import UserFunction
from samesight.inputs.user_preprocessing import prepared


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
    resized = filters.resized(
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
