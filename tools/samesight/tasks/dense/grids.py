"""Two maps of one image on the same pixels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from samesight.base.arrays import Array, Floats
from samesight.core.ids import ImageId
from samesight.core.tolerances import NOMINAL_SIDE, Tolerances
from samesight.tasks.dense.result import DenseMap

# Rounding a letterbox or a crop moves a window's edge by a cell. More than this is another part of the image.
_LEAST_SHARED = 0.9
# Detail is what an image is for, so its sides may differ only as far as rounding a size makes them.
_SAME_RESOLUTION = 1.03
# A map is not enlarged past this for another that was.
_LONGEST_ENLARGED = 1024
# The ways to enlarge a map put an edge up to half a cell apart. Past this part of the side, it is too coarse for that.
_MOST_PLAY = 0.005
Size = tuple[int, int]


class Overlay(NamedTuple):
    first: Array
    second: Array
    window: tuple[float, ...]
    play: float
    """How many of these pixels an edge may be off by, with no harm."""
    resampled: bool


def mismatch(first: DenseMap, second: DenseMap) -> str:
    """Why they cannot be laid over one another, if so."""
    if first.quantity != second.quantity:
        return f"a map of {first.quantity} became one of {second.quantity}"
    areas = [np.prod(_sides(each)) for each in (_shared(first, second), first.window, second.window)]
    if areas[0] < _LEAST_SHARED * max(areas):
        return "the maps cover different parts of the image"
    finer = np.exp(np.abs(np.log(_resolution(first) / _resolution(second))).max())
    if first.values.ndim != second.values.ndim or (first.quantity == "image" and finer > _SAME_RESOLUTION):
        return f"an image of {first.values.shape} became {second.values.shape}"
    return ""


def has_exchanged_sides(sizes: Mapping[ImageId, tuple[Size, Size]], images: Mapping[ImageId, Size]) -> bool:
    """Whether the candidate's maps are as wide as the images are high. sizes: both sides' maps'.

    A map may have any resolution, and a model's fixed one may be such by chance, so they must not all be alike.
    """
    each = [(own, other, images.get(key, own)) for key, (own, other) in sizes.items()]
    oblong = [(own, other, image) for own, other, image in each if image[0] != image[1]]
    if not all(own != other == image[::-1] for own, other, image in oblong):
        return False
    return len({other for _, other, _ in oblong}) > 1


def overlay(first: DenseMap, second: DenseMap) -> Overlay:
    """On the finer one's pixels, where what the coarser one lacks still shows. They must have no `mismatch`."""
    if first.size == second.size and np.allclose(first.window, second.window, rtol=0, atol=1e-6):
        return Overlay(first.values, second.values, first.window, _play(first.size), False)
    window = _shared(first, second)
    coarse, fine = np.sort([_resolution(side) * _sides(window) for side in (first, second)], axis=0)
    fine = np.maximum(fine * min(_LONGEST_ENLARGED / fine.max(), 1), coarse)
    size = max(round(fine[0]), 1), max(round(fine[1]), 1)
    half_a_cell = min(float((fine / coarse).max()) / 2, _MOST_PLAY * max(size))
    maps = [resampled(side, window, size) for side in (first, second)]
    return Overlay(maps[0], maps[1], window, max(_play(size), half_a_cell), True)


def resampled(result: DenseMap, window: Sequence[float], size: tuple[int, int]) -> Array:
    """Bilinear. The window must lie within the map's own."""
    corners = (np.reshape(window, (2, 2)) - result.window[:2]) * _resolution(result)
    box = tuple(corners.clip(0, result.size).ravel().tolist())
    planes = [
        np.asarray(Image.fromarray(np.ascontiguousarray(plane)).resize(size, Image.Resampling.BILINEAR, box))
        for plane in np.moveaxis(np.atleast_3d(result.values), 2, 0)
    ]
    return np.dstack(planes) if len(planes) > 1 else planes[0]


def _play(size: Sequence[int]) -> float:
    return Tolerances.bias_pixels * max(1, max(size) / NOMINAL_SIDE)


def _shared(first: DenseMap, second: DenseMap) -> tuple[float, ...]:
    return *map(max, first.window[:2], second.window[:2]), *map(min, first.window[2:], second.window[2:])


def _sides(window: Sequence[float]) -> Floats:
    return np.asarray(np.subtract(window[2:], window[:2]).clip(0))


def _resolution(result: DenseMap) -> Floats:
    """How many pixels it would have across and down the whole image."""
    return np.asarray(result.size / _sides(result.window))
