"""Photographs, shrunk to fit in the page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError
from samesight.core.pictures import data_url
from samesight.inputs.images import ImageFile, open_image

# In pixels. A limit on the area leaves a line of text legible, where one on its length would not.
PHOTOGRAPH, THUMBNAIL, STAMP = 480_000, 60_000, 14_000
_LONGEST_SIDE = 2048
_PATCH_SIDE, _MOST_PATCHES, _AROUND = 400, 4, 3.2


def photograph(path: ImageFile) -> Image.Image | None:
    """None if the file cannot be read here: the page then draws on a blank."""
    # The path may come from a result file: it can be too long for pathlib's test, or a pipe that never ends.
    if isinstance(path, Path) and not os.path.isfile(path):  # noqa: PTH113
        return None
    try:
        return open_image(path)
    except SamesightError:
        return None


def shrunk(image: Image.Image, pixels: int) -> str:
    """As a data URL."""
    scale = _scale(image, pixels)
    size = max(round(scale * image.width), 1), max(round(scale * image.height), 1)
    small = image.resize(size, reducing_gap=2)
    small.info.clear()
    return data_url(small, "jpeg")


def patches(image: Image.Image, boxes: Sequence[Sequence[float]]) -> list[dict[str, Any]]:
    """Sharper pieces around the first few boxes whose close-up would be a blur in the shrunk photograph."""
    found: list[dict[str, Any]] = []
    scale = _scale(image, PHOTOGRAPH)
    for corners in (np.reshape(box, (2, 2)) for box in boxes if scale < 0.7 and np.isfinite(box).all()):
        side = max(_AROUND * np.ptp(corners, axis=0).max(), 96)
        around = (corners.mean(axis=0) + np.array([[-side / 2], [side / 2]])).clip(0, image.size).astype(int)
        if side * scale < _PATCH_SIDE and np.ptp(around, axis=0).all() and len(found) < _MOST_PATCHES:
            box = tuple(around.ravel().tolist())
            found.append({"box": box, "href": shrunk(image.crop(box), _PATCH_SIDE**2)})
    return found


def _scale(image: Image.Image, pixels: int) -> float:
    return float(min((pixels / (image.width * image.height)) ** 0.5, _LONGEST_SIDE / max(image.size), 1))
