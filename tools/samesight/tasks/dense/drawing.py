"""Both maps on one scale, and their difference, shrunk to fit in the page."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.core.pictures import data_url
from samesight.core.pixels import densest, grid_points
from samesight.core.task import Scene
from samesight.tasks.dense.grids import Overlay, mismatch, overlay, resampled
from samesight.tasks.dense.quantities import BY_NAME, nominal_range
from samesight.tasks.dense.result import DenseMap

_SIDE = 480
# In the quantity's own units, a difference of this size has the full colour.
_FULL = {"depth": 0.25, "matte": 0.5, "image": 0.1}
_LEVELS = 16
_VEIL, _TINT = 205, (255, 255, 255, 110)
# For where the reference and the candidate have the higher value: the page's hues, one dark and one light.
_HIGHER = ((0, 60, 160), (255, 160, 20))
_CLOSE_UP, _MOST_CLOSE_UP_PIXELS, _WIDESPREAD = 0.4, 144, 0.1
_DEPTHS = np.array([(12, 8, 48), (110, 30, 120), (215, 75, 75), (250, 165, 40), (252, 250, 190)])


def draw_dense(scene: Scene[DenseMap]) -> dict[str, Any]:
    reference, candidate = (scene.results[side] for side in ("reference", "candidate"))
    reference, candidate = (_finite(side) for side in (reference, candidate))
    low, high = _range(reference)
    maps = {"reference": reference, "candidate": candidate}
    drawing: dict[str, Any] = {
        "maps": {
            side: _picture(own, _coloured(own.quantity, _shown(own, low, high))) for side, own in maps.items()
        },
        "size": reference.size,
    }
    if not mismatch(reference, candidate):
        both = overlay(reference, candidate)
        with np.errstate(over="ignore", invalid="ignore"):
            first, second = BY_NAME[reference.quantity].in_own_units(both.first, both.second)
            apart = np.atleast_3d(np.nan_to_num(second - first) / _FULL[reference.quantity])
        largest = np.take_along_axis(apart, np.abs(apart).argmax(axis=2)[..., None], 2)[..., 0]
        changed = DenseMap(largest, "matte", both.window)
        drawing["changed"] = _picture(changed, _difference(changed))
        drawing["key"] = (
            "Dark blue: the reference is higher. Light orange: the candidate is. "
            f"Full colour at a difference of {_FULL[reference.quantity]:.0%}."
        )
        if largest.any() and (reference.quantity == "image" or np.mean(np.abs(largest) > 0.5) < _WIDESPREAD):
            drawing |= _close_up(both, changed, (low, high) if reference.quantity == "image" else None)
    return drawing


def _close_up(both: Overlay, changed: DenseMap, levels: tuple[float, float] | None) -> dict[str, Any]:
    """Where they differ most. levels: for images, whose detail would be lost in shrinking them and in JPEG."""
    part = min(_CLOSE_UP, _MOST_CLOSE_UP_PIXELS / max(changed.size)) if levels else _CLOSE_UP
    corners = np.reshape(densest(np.abs(grid_points(changed.values, _SIDE)).clip(0, 1), part), (2, 2))
    pixels = np.array([np.floor(corners[0] * changed.size), np.ceil(corners[1] * changed.size)], int)
    pixels = np.minimum(pixels, changed.size)
    start, end = np.reshape(both.window, (2, 2))
    found = {"region": (start + pixels / changed.size * (end - start)).ravel().tolist()}
    if levels:
        inside = slice(*pixels[:, 1]), slice(*pixels[:, 0])
        with np.errstate(all="ignore"):
            shares = [
                (side[inside] - levels[0]) / (np.ptp(levels) or 1) for side in (both.first, both.second)
            ]
        pictures = [_coloured("image", np.nan_to_num(own).clip(0, 1)) for own in shares]
        pictures.append(_difference(changed.with_values(changed.values[inside])))
        urls = (data_url(picture, "png") for picture in pictures)
        found["details"] = dict(zip(("reference", "candidate", "difference"), urls, strict=True))
    return found


def _finite(result: DenseMap) -> DenseMap:
    return result.with_values(np.nan_to_num(result.values, posinf=0, neginf=0))


def _range(result: DenseMap) -> tuple[float, float]:
    if result.quantity == "image":
        return nominal_range(result.values)
    low, high = np.quantile(grid_points(result.values, _SIDE), [0.01, 0.99]).tolist()
    return (min(low, 0), max(high, 1)) if result.quantity == "matte" else (low, high)


def _fitted(size: Sequence[int]) -> tuple[int, int]:
    shrink = min(_SIDE / max(size), 1)
    return max(round(size[0] * shrink), 1), max(round(size[1] * shrink), 1)


def _shown(result: DenseMap, low: float, high: float) -> Array:
    small = resampled(result, result.window, _fitted(result.size)).astype(np.float64)
    return np.asarray(np.nan_to_num((small - low) / (high - low or 1)).clip(0, 1))


def _coloured(quantity: str, shares: Array) -> Image.Image:
    if quantity == "matte":
        # A veil over the photograph, which the matte lifts.
        image = Image.fromarray((_LEVELS * shares).round().astype(np.uint8))
        veil = np.outer(np.linspace(_VEIL, 0, _LEVELS + 1), (0, 0, 0, 1)) + np.outer(
            np.linspace(0, 1, _LEVELS + 1), _TINT
        )
        image.putpalette(veil.astype(np.uint8).tobytes(), "RGBA")
        return image
    if quantity == "image":
        return Image.fromarray((255 * shares).round().astype(np.uint8))
    stops = np.linspace(0, 1, len(_DEPTHS))
    return Image.fromarray(np.dstack([np.interp(shares, stops, own) for own in _DEPTHS.T]).astype(np.uint8))


def _difference(changed: DenseMap) -> Image.Image:
    """On white. It is sampled, since averaging would cancel noise."""
    levels = (_LEVELS * grid_points(changed.values, _SIDE).clip(-1, 1)).round().astype(np.int8)
    image = Image.fromarray((levels + _LEVELS).astype(np.uint8))
    ramp = np.array([_HIGHER[0], (255, 255, 255), _HIGHER[1]]).T
    colours = [np.interp(np.arange(-_LEVELS, _LEVELS + 1), (-_LEVELS, 0, _LEVELS), own) for own in ramp]
    image.putpalette(np.column_stack(colours).astype(np.uint8).tobytes())
    return image


def _picture(result: DenseMap, image: Image.Image) -> str:
    """The page stretches it over the photograph, so a map of a crop gets clear margins."""
    left, top, right, bottom = result.window
    if min(right - left, bottom - top) > 0.95:
        return data_url(image, "png" if image.mode == "P" else "jpeg")
    canvas = Image.new("RGBA", (_SIDE, _SIDE))
    size = max(round((right - left) * _SIDE), 1), max(round((bottom - top) * _SIDE), 1)
    canvas.paste(image.convert("RGBA").resize(size), (round(left * _SIDE), round(top * _SIDE)))
    return data_url(canvas, "png")
