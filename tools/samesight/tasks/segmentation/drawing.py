"""Segmentation maps, shrunk to fit in the page."""

import colorsys
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.core.pictures import data_url
from samesight.core.task import Scene
from samesight.tasks.segmentation.result import SegmentationMap

_MOST_LEGEND_CLASSES = 12
_MAP_SIDE = 720
# Golden-angle steps keep neighbouring class ids far apart in hue.
_PALETTE = [
    round(255 * part) for index in range(256) for part in colorsys.hsv_to_rgb(index * 0.618, 0.7, 0.95)
]
_CHANGED = [0, 0, 0, 0, 255, 0, 64, 255]


def colour(label: int) -> str:
    """A class's colour in `class_map`, for CSS."""
    start = 3 * (label % 256)
    return "#" + bytes(_PALETTE[start : start + 3]).hex()


def class_map(classes: Array) -> str:
    image = _shrunk(classes)
    image.putpalette(_PALETTE)
    return data_url(image, "png")


def changed_pixels(reference: Array, candidate: Array) -> str:
    image = _shrunk(reference != candidate)
    image.putpalette(_CHANGED, "RGBA")
    return data_url(image, "png")


def _shrunk(values: Array) -> Image.Image:
    image = Image.fromarray(values.astype(np.uint8))
    image.thumbnail((_MAP_SIDE, _MAP_SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    return image


def draw_maps(scene: Scene[SegmentationMap]) -> dict[str, Any]:
    maps = {side: result.classes for side, result in scene.results.items()}
    sides = [shares(classes) for classes in maps.values()]
    largest = sorted(set().union(*sides), key=lambda label: -max(side.get(label, 0) for side in sides))
    drawing = {
        "maps": {side: class_map(classes) for side, classes in maps.items()},
        "size": maps["reference"].shape[::-1],
        "legend": [
            [scene.name(label), colour(label), *(round(side.get(label, 0), 4) for side in sides)]
            for label in largest[:_MOST_LEGEND_CLASSES]
        ],
    }
    if maps["reference"].shape == maps["candidate"].shape:
        drawing["changed"] = changed_pixels(*maps.values())
    return drawing


def shares(classes: Array) -> dict[int, float]:
    labels, counts = np.unique(classes, return_counts=True)
    return dict(zip(labels.tolist(), (counts / classes.size).tolist(), strict=True))
