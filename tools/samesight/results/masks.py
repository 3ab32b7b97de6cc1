"""Instance masks as COCO stores them: run lengths down the columns, or polygons.

pycocotools trusts its input, and reads out of bounds or loops for ever on damaged runs. So every mask is
checked here, once, before it can get there.
"""

from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from samesight.errors import SamesightError

MAX_MASK_PIXELS = 2**29 - 1  # pycocotools holds at most six characters of five bits for a run.
_MAX_POLYGON_COORDINATE = 100_000


class Rle(TypedDict):
    size: list[int]
    counts: str


Polygons = list[list[float]]
Mask = Rle | Polygons


def encode(inside: NDArray[np.bool_]) -> Rle:
    """inside: (height, width)."""
    columns = inside.T.ravel()
    edges = np.flatnonzero(np.diff(columns, prepend=False))
    return _from_runs(np.diff(edges, prepend=0, append=columns.size).tolist(), *inside.shape)


def decode(mask: Rle) -> NDArray[np.bool_]:
    height, width = mask["size"]
    lengths, _ = _run_lengths([mask["counts"]])
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def as_rle(mask: Mask, height: int, width: int) -> Rle:
    """The mask as run lengths. The size is for polygons, which have none of their own."""
    if isinstance(mask, dict):
        return mask
    _check_size([height, width])
    if not mask:
        return _from_runs([height * width], height, width)
    merged = coco_mask.merge(coco_mask.frPyObjects(mask, height, width))
    return Rle(size=[height, width], counts=merged["counts"].decode())


def extent(mask: Mask) -> tuple[int, int]:
    """The height and width of the smallest image that holds the mask."""
    if isinstance(mask, dict):
        return mask["size"][0], mask["size"][1]
    ys, xs = ([value for polygon in mask for value in polygon[axis::2]] for axis in (1, 0))
    return int(max([0, *ys])) + 2, int(max([0, *xs])) + 2


def as_masks(values: Sequence[Any]) -> list[Mask | None]:
    """Checked masks from arrays and COCO segmentations. None stands for a detection that has no mask."""
    masks = [_as_mask(value) for value in values]
    encoded = [mask for mask in masks if isinstance(mask, dict)]
    if encoded:
        lengths, starts = _run_lengths([mask["counts"] for mask in encoded])
        pixels = [mask["size"][0] * mask["size"][1] for mask in encoded]
        if (lengths < 0).any() or (np.add.reduceat(lengths, starts) != pixels).any():
            raise SamesightError("a mask's run lengths do not add up to its size.")
    return masks


def _as_mask(value: Any) -> Mask | None:
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        plane = value[0] if value.ndim == 3 and len(value) == 1 else value
        _check_size(list(plane.shape))
        return encode(plane > 0.5)
    if isinstance(value, dict):
        size, counts = _check_size(value.get("size")), value.get("counts")
        if isinstance(counts, bytes):
            counts = counts.decode("latin-1")
        if isinstance(counts, str) and counts and counts.isascii():
            return Rle(size=size, counts=counts)
        if isinstance(counts, list) and all(
            type(run) is int and 0 <= run <= MAX_MASK_PIXELS for run in counts
        ):
            return _from_runs(counts or [0], *size)
        raise SamesightError("a mask's counts are neither COCO's text nor a list of run lengths.")
    if isinstance(value, list):
        return _as_polygons(value) if value else None
    raise SamesightError("a mask is neither run lengths nor a list of polygons.")


def _as_polygons(value: list[Any]) -> Polygons:
    polygons = value if isinstance(value[0], list) else [value]
    for polygon in polygons:
        if not isinstance(polygon, list) or len(polygon) % 2:
            raise SamesightError("a polygon is not a flat list of x, y pairs.")
        if not all(isinstance(x, int | float) and abs(x) <= _MAX_POLYGON_COORDINATE for x in polygon):
            raise SamesightError(
                f"a polygon's coordinates are not numbers within {_MAX_POLYGON_COORDINATE:,}."
            )
    # Contour tracers leave points and lines, which cover nothing, and which pycocotools takes for boxes.
    return [[float(x) for x in polygon] for polygon in polygons if len(polygon) >= 6]


def _check_size(size: Any) -> list[int]:
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise SamesightError("a mask's size is not [height, width].")
    if not all(isinstance(side, int | np.integer) and side > 0 for side in size):
        raise SamesightError("a mask's height and width are not positive whole numbers.")
    height, width = int(size[0]), int(size[1])
    if height * width > MAX_MASK_PIXELS:
        raise SamesightError(f"a mask is over the limit of {MAX_MASK_PIXELS:,} pixels.")
    return [height, width]


def _from_runs(runs: list[int], height: int, width: int) -> Rle:
    packed = coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return Rle(size=[height, width], counts=packed["counts"].decode())


def _run_lengths(texts: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The runs of all texts in one array, and where each text's runs start.

    A number is written in groups of five bits, lowest first. Bit 5 says that another group follows, and bit 4
    of the last is the sign. From its fourth number on, a text holds the change from the run before last.
    """
    codes = np.frombuffer("".join(texts).encode(), np.uint8).astype(np.int64) - ord("0")
    text_ends = np.cumsum([len(text) for text in texts]) - 1
    last = np.flatnonzero(codes & 0x20 == 0)
    groups = np.diff(last, prepend=-1)
    if ((codes < 0) | (codes > 63)).any() or (codes[text_ends] & 0x20).any() or (groups > 6).any():
        raise SamesightError("a mask's counts are damaged.")
    first = last - groups + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(first, groups))
    numbers = np.add.reduceat((codes & 0x1F) << shifts, first) - ((codes[last] >> 4 & 1) << 5 * groups)
    ends = np.searchsorted(last, text_ends) + 1
    starts = np.concatenate([[0], ends[:-1]])
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        for parity in (1, 2):
            np.cumsum(numbers[start + parity : end : 2], out=numbers[start + parity : end : 2])
    return numbers, starts
