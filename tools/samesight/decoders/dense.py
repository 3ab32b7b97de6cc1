"""Depth, a matte or a map of text, or an image, as (1, C, H, W), (1, H, W, C), (1, H, W) or (H, W)."""

import re
from functools import partial

import numpy as np

from samesight.base.arrays import Array
from samesight.core.pixels import grid_points, roughness
from samesight.decoders.base import Decoder, Outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.dense.result import DenseMap

_NAMES = {
    "depth": re.compile(r"depth(?!.?(wise|to))|(?<![a-z])disp(arity)?(?![a-z])", re.IGNORECASE),
    "matte": re.compile(r"matte|saliency|(?<![a-z])(alphas?|pha)(?![a-z])", re.IGNORECASE),
    "image": re.compile(r"reconstruction|upscaled|denoised|restored|enhanced", re.IGNORECASE),
}
_OF_CLASSES = re.compile(r"(?<![a-z])(logits?|masks?|seg(mentation)?|probs?)(?![a-z])", re.IGNORECASE)
# Of the input's side. Heatmaps and features have a stride of 4 or more, and so has depth before it is enlarged.
_LEAST_SCALE = {"depth": 1 / 4, "matte": 1 / 2, "image": 1}
_LEAST_SIDE, _POINTS = 16, 96
# A network that does not pad its convolutions gives a few pixels less.
_SLACK = 0.06
# On any image, a matte is this near to 0 or 1 in this share of its pixels. A disparity that ends in a sigmoid is not.
_SURE, _SHARE_OF_SURE = 0.004, 0.2
_LOGIT_OF_BACKGROUND = -2
_SMOOTH = 0.35
# An edge in an image moves its channels the same way, while classes compete.
_TOGETHER = 0.5
_MOST_NORMALISED = 4


def _as_map(values: Array) -> Array | None:
    """(height, width) or (height, width, 3)."""
    if values.ndim in (3, 4) and len(values) == 1:
        values = values[0]
    if values.ndim == 3 and len(values) in (1, 3):
        values = np.moveaxis(values, 0, 2)
    values = values[..., 0] if values.shape[2:] == (1,) else values
    fits = values.ndim >= 2 and values.shape[2:] in ((), (3,)) and min(values.shape[:2]) > 1
    return values if fits and values.dtype.kind in "biuf" else None


def _contenders(quantity: str, outputs: Outputs) -> dict[str, Array]:
    """The largest of the outputs that may be the map, which is the first. The others are its earlier stages."""
    maps = {
        name: found
        for name, values in outputs.items()
        if (found := _as_map(values)) is not None and (found.ndim == 2 or quantity == "image")
    }
    maps = {name: found for name, found in maps.items() if _NAMES[quantity].search(name)} or maps
    largest = max((found.size for found in maps.values()), default=0)
    return {name: found for name, found in maps.items() if found.size == largest}


def _fits(quantity: str, outputs: Outputs) -> bool:
    return bool(_contenders(quantity, outputs))


def _others(quantity: str, outputs: Outputs) -> Outputs:
    main = next(iter(_contenders(quantity, outputs)))
    return {name: values for name, values in outputs.items() if name != main}


def _decode(quantity: str, outputs: Outputs, placement: Placement, settings: Settings) -> DenseMap:
    values = next(iter(_contenders(quantity, outputs).values()))
    cells = np.array(values.shape[1::-1])
    start, extent = np.array([placement.corner, placement.resized]) * cells / placement.input
    low = np.rint(start).clip(0, cells - 1).astype(int)
    high = np.rint(start + extent).clip(low + 1, cells).astype(int)
    values = values[low[1] : high[1], low[0] : high[0]]
    if values.ndim == 3 and settings.channels == "bgr":
        values = values[..., ::-1]
    window = ((np.array([low, high]) - start) / extent).clip(-1, 2)
    return DenseMap(values, quantity, window.ravel().tolist())


def _recognises(quantity: str, outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    contenders = _contenders(quantity, outputs)
    if not contenders:
        return False
    name, values = next(iter(contenders.items()))
    scales = np.divide(values.shape[1::-1], placement.input)
    if (
        values.dtype.kind != "f"
        or min(values.shape[:2]) < _LEAST_SIDE
        or np.ptp(scales) > _SLACK * scales.max()
        or scales.min() < (1 - _SLACK) * _LEAST_SCALE[quantity]
    ):
        return False
    if named := [each for each, pattern in _NAMES.items() if pattern.search(name)]:
        return quantity == named[0]
    if quantity != "matte" and _OF_CLASSES.search(name):
        return False
    if any((found := _as_map(other)) is None or found.ndim != values.ndim for other in outputs.values()):
        return False
    finite = (np.nan_to_num(each, posinf=0, neginf=0) for each in contenders.values())
    return all(_guess(each, float(scales.min()), settings) == quantity for each in finite)


def _guess(values: Array, scale: float, settings: Settings) -> str | None:
    points = grid_points(values, _POINTS)
    low, high = np.quantile(points, [0.001, 0.999])
    in_unit = low > -0.2 and high < 1.2
    is_sure = in_unit and np.mean(np.minimum(np.abs(points), np.abs(1 - points)) < _SURE) > _SHARE_OF_SURE
    is_enlarged = scale > 1 + _SLACK
    are_pixels = in_unit or (low > -64 and 32 < high < 320)
    if values.ndim == 3:
        if np.ptp(points.sum(axis=2)) < 0.02 and np.ptp(points) > 0.02:
            return None
        in_range = are_pixels or max(-low, high) < _MOST_NORMALISED
        plainly = (in_unit and not is_sure) or (are_pixels and low >= 0 and not in_unit)
        return "image" if is_enlarged or plainly or (in_range and _move_together(values)) else None
    if settings.channels == "gray" and (is_enlarged or (are_pixels and not is_sure)):
        return "image"
    if is_sure:
        return "matte"
    if roughness(values) > _SMOOTH:
        return None
    if low < _LOGIT_OF_BACKGROUND and high < 16 * -low:
        return "matte"
    return "depth" if low >= -high / 8 else None


def _move_together(values: Array) -> bool:
    steps = grid_points(values[1:, 1:] - values[:-1, :-1], _POINTS).reshape(-1, 3).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(steps.T).min() > _TOGETHER)


def _decoder(quantity: str) -> Decoder:
    fits, decode, recognises = (partial(each, quantity) for each in (_fits, _decode, _recognises))
    return Decoder(fits, decode, recognises, raw=partial(_others, quantity))  # type: ignore[arg-type]


DEPTH, MATTE, IMAGE = map(_decoder, ("depth", "matte", "image"))
