"""Segmentation maps, shrunk to fit in the page."""

import colorsys
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.core.pictures import data_url
from samesight.core.pixels import densest, grid_points
from samesight.core.task import Scene
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import tally

_MOST_LEGEND_CLASSES, _MOST_CHANGES = 12, 5
_MAP_SIDE, _COARSE_SIDE = 720, 96
_CLOSE_UP, _WIDESPREAD, _LEAST_NAMED = 0.5, 0.1, 0.005
_BORDER = 255
# Class 0 is mostly the background. Golden-angle steps keep neighbouring class ids far apart in hue.
_HUES = (colorsys.hsv_to_rgb(index * 0.618, 0.7, 0.95) for index in range(1, _BORDER))
_PALETTE = [40, 44, 52, *(round(255 * part) for hue in _HUES for part in hue), 255, 255, 255]
_CHANGED = [0, 0, 0, 165, 255, 235, 60, 200]


def draw_maps(scene: Scene[SegmentationMap]) -> dict[str, Any]:
    maps = {side: result.classes for side, result in scene.results.items()}
    sides = [shares(classes) for classes in maps.values()]
    largest = sorted(set().union(*sides), key=lambda label: -max(side.get(label, 0) for side in sides))
    largest = largest[:_MOST_LEGEND_CLASSES]
    drawing = {
        "maps": {side: _class_map(classes) for side, classes in maps.items()},
        "size": maps["reference"].shape[::-1],
        "legend": [
            [scene.name(label), _colour(label), *(round(side.get(label, 0), 4) for side in sides)]
            for label in largest
        ],
        "names": {
            side: [[scene.name(label), *place] for label, place in _places(classes, largest)]
            for side, classes in maps.items()
        },
    }
    before, after = maps["reference"], maps["candidate"]
    if before.shape != after.shape:
        return drawing
    changed = before != after
    picture = Image.fromarray(_shrunk(changed).astype(np.uint8))
    picture.putpalette(_CHANGED, "RGBA")
    return drawing | {
        "changed": data_url(picture, "png"),
        "key": "Bright pixels changed their class.",
        "region": densest(_shrunk(changed), _CLOSE_UP) if 0 < changed.mean() < _WIDESPREAD else None,
        "changes": [
            [scene.name(old), scene.name(new), count / changed.size]
            for old, new, count in _commonest(before[changed], after[changed])
        ],
    }


def shares(classes: Array) -> dict[int, float]:
    labels, counts = tally(classes)
    return dict(zip(labels.tolist(), (counts / classes.size).tolist(), strict=True))


def _colour(label: int) -> str:
    """A class's colour in `_class_map`, for CSS."""
    start = 3 * (label % _BORDER)
    return "#" + bytes(_PALETTE[start : start + 3]).hex()


def _class_map(classes: Array) -> str:
    """With lines between the classes, for those who see two hues as one."""
    small = _shrunk(classes)
    shown = (small.astype(np.int64) % _BORDER).astype(np.uint8)
    if min(small.shape) > _COARSE_SIDE:
        shown[1:][small[1:] != small[:-1]] = _BORDER
        shown[:, 1:][small[:, 1:] != small[:, :-1]] = _BORDER
    image = Image.fromarray(shown)
    image.putpalette(_PALETTE)
    return data_url(image, "png")


def _shrunk(values: Array) -> Array:
    return grid_points(values, _MAP_SIDE)


def _places(classes: Array, labels: list[int]) -> Iterator[tuple[int, list[float]]]:
    """For each class's name, a point well inside it: x and y as fractions."""
    coarse = grid_points(classes, _COARSE_SIDE)
    for label in labels:
        if (own := coarse == label).mean() >= _LEAST_NAMED:
            window = densest(own, min(own.mean() ** 0.5, 0.25))
            inside = (np.argwhere(own)[:, ::-1] + 0.5) / coarse.shape[::-1]
            nearest = np.square(inside - np.reshape(window, (2, 2)).mean(axis=0)).sum(axis=1).argmin()
            yield label, inside[nearest].round(3).tolist()


def _commonest(before: Array, after: Array) -> Iterator[tuple[int, int, int]]:
    (old, rows), (new, columns) = (np.unique(side, return_inverse=True) for side in (before, after))
    pairs, counts = np.unique(rows * len(new) + columns, return_counts=True)
    for index in np.argsort(-counts, kind="stable")[:_MOST_CHANGES]:
        row, column = divmod(pairs[index], len(new))
        yield int(old[row]), int(new[column]), int(counts[index])
