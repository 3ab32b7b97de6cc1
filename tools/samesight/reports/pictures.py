"""Photographs and segmentation maps, shrunk to fit in the page."""

import base64
import colorsys
import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

from samesight.errors import SamesightError
from samesight.inputs.images import ImageFile, open_image
from samesight.results.types import Array

_MAP_SIDE = 720
# Golden-angle steps keep neighbouring class ids far apart in hue.
_PALETTE = [
    round(255 * part) for index in range(256) for part in colorsys.hsv_to_rgb(index * 0.618, 0.7, 0.95)
]
_CHANGED = [0, 0, 0, 0, 255, 0, 64, 255]


def photograph(path: ImageFile, longest_side: int) -> tuple[str, tuple[int, int]] | None:
    """A data URL and the full size. None if the file cannot be read here: the page then draws on a blank."""
    # The path may come from a result file: it can be too long for pathlib's test, or a pipe that never ends.
    if isinstance(path, Path) and not os.path.isfile(path):  # noqa: PTH113
        return None
    try:
        image = open_image(path)
    except SamesightError:
        return None
    size = image.size
    image.thumbnail((longest_side, longest_side))
    image.info.clear()
    return _data_url(image, "jpeg"), size


def colour(label: int) -> str:
    """A class's colour in `class_map`, for CSS."""
    start = 3 * (label % 256)
    return "#" + bytes(_PALETTE[start : start + 3]).hex()


def class_map(classes: Array) -> str:
    image = _shrunk(classes)
    image.putpalette(_PALETTE)
    return _data_url(image, "png")


def changed_pixels(reference: Array, candidate: Array) -> str:
    image = _shrunk(reference != candidate)
    image.putpalette(_CHANGED, "RGBA")
    return _data_url(image, "png")


def _shrunk(values: Array) -> Image.Image:
    image = Image.fromarray(values.astype(np.uint8))
    image.thumbnail((_MAP_SIDE, _MAP_SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    return image


def _data_url(image: Image.Image, kind: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, optimize=True)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
