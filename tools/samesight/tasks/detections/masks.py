"""Instance masks as COCO stores them: run lengths down the columns, or polygons.

pycocotools trusts its input, and reads out of bounds or loops for ever on damaged runs. So every mask is
checked here, once, before it can get there.
"""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from samesight.base.errors import SamesightError

MAX_MASK_PIXELS = 2**29 - 1  # pycocotools holds at most six characters of five bits for a run.
MAX_POLYGON_COORDINATE = 23_000  # A square of this side is within MAX_MASK_PIXELS.
MAX_POLYGON_OUTLINE = 1_000_000  # pycocotools takes 80 bytes for each pixel of it, and never checks malloc.
MAX_POLYGONS = 10_000  # Merging them takes quadratic time.
_MOST_GROUPS = 6
_WRONG_SUM = "a mask's run lengths do not add up to its size."


class Rle(TypedDict):
    size: list[int]
    counts: str


Polygons = list[list[float]]
Mask = Rle | Polygons


def encode(inside: NDArray[np.bool_]) -> Rle:
    """inside: (height, width)."""
    columns = inside.T.ravel()
    edges = np.flatnonzero(np.diff(columns, prepend=False))
    return from_runs(np.diff(edges, prepend=0, append=columns.size), *inside.shape)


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
        return from_runs([height * width], height, width)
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
    if not encoded:
        return masks
    lengths, starts = _run_lengths([mask["counts"] for mask in encoded])
    pixels = [mask["size"][0] * mask["size"][1] for mask in encoded]
    if (
        lengths.min() < 0
        or lengths.max() > MAX_MASK_PIXELS
        or (np.add.reduceat(lengths, starts) != pixels).any()
    ):
        raise SamesightError(_WRONG_SUM)
    empty = lengths == 0
    empty[starts] = False
    if empty.any():
        for mask, runs in zip(encoded, np.split(lengths, starts[1:]), strict=True):
            mask["counts"] = from_runs(runs, *mask["size"])["counts"]
    return masks


def bounding_box(mask: Mask) -> list[float]:
    """x, y, width, height."""
    return [float(value) for value in coco_mask.toBbox(as_rle(mask, *extent(mask)))]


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
            return {"size": size, "counts": counts}
        if isinstance(counts, list) and all(map(_is_whole, counts)):
            if (
                min(counts, default=-1) < 0
                or max(counts) > MAX_MASK_PIXELS
                or sum(counts) != size[0] * size[1]
            ):
                raise SamesightError(_WRONG_SUM)
            return from_runs(counts, *size)
        raise SamesightError("a mask's counts are neither COCO's text nor a list of run lengths.")
    if isinstance(value, list):
        return _as_polygons(value) if value else None
    raise SamesightError("a mask is neither run lengths nor a list of polygons.")


def _as_polygons(value: list[Any]) -> Polygons:
    polygons = value if isinstance(value[0], list) else [value]
    if not all(isinstance(polygon, list) and len(polygon) % 2 == 0 for polygon in polygons):
        raise SamesightError("a polygon is not a flat list of x, y pairs.")
    if all(len(polygon) == 2 for polygon in polygons):
        # One outline, written as a list of points.
        polygons = [[x for point in polygons for x in point]]
    if len(polygons) > MAX_POLYGONS:
        raise SamesightError(f"a mask is over the limit of {MAX_POLYGONS:,} polygons.")
    if not all(isinstance(x, int | float) and abs(x) <= MAX_POLYGON_COORDINATE for p in polygons for x in p):
        raise SamesightError(f"a polygon's coordinates are not numbers within {MAX_POLYGON_COORDINATE:,}.")
    # Contour tracers leave points and lines, which cover nothing, and which pycocotools takes for boxes.
    polygons = [[float(x) for x in polygon] for polygon in polygons if len(polygon) >= 6]
    if sum(map(_outline, polygons)) > MAX_POLYGON_OUTLINE:
        raise SamesightError(f"a mask's outline is over the limit of {MAX_POLYGON_OUTLINE:,} pixels.")
    return polygons


def _outline(polygon: list[float]) -> float:
    points = list(zip(polygon[::2], polygon[1::2], strict=True))
    return sum(map(math.dist, points, points[1:] + points[:1]))


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer())


def _check_size(size: Any) -> list[int]:
    # A file may hold half a million, nearly all like this.
    if type(size) is list and len(size) == 2:
        height, width = size
        if type(height) is type(width) is int and height > 0 and 0 < height * width <= MAX_MASK_PIXELS:
            return [height, width]
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise SamesightError("a mask's size is not [height, width].")
    if not all(_is_whole(side) and side > 0 for side in size):
        raise SamesightError(f"a mask's size is {size!r:.40}, and not two positive whole numbers.")
    height, width = int(size[0]), int(size[1])
    if height * width > MAX_MASK_PIXELS:
        raise SamesightError(f"a mask is over the limit of {MAX_MASK_PIXELS:,} pixels.")
    return [height, width]


def from_runs(lengths: ArrayLike, height: int, width: int) -> Rle:
    """Empty runs after the first are dropped: with them, pycocotools' merge writes past its buffer."""
    ends, repeats = np.unique(np.cumsum(lengths, dtype=np.int64), return_counts=True)
    edges = ends[:-1][repeats[:-1] % 2 == 1]
    runs = np.diff(edges, prepend=0, append=height * width).tolist()
    packed = coco_mask.frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return Rle(size=[height, width], counts=packed["counts"].decode())


def _run_lengths(texts: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The runs of all texts in one array, and where each text's runs start.

    A number is written in groups of five bits, lowest first. Bit 5 says that another group follows, and bit 4
    of the last is the sign. From its fourth number on, a text holds the change from the run before last.
    """
    codes = np.frombuffer("".join(texts).encode(), np.uint8) - np.uint8(ord("0"))
    text_ends = np.fromiter(map(len, texts), np.int64).cumsum()
    continued = codes >= 0x20
    early = np.flatnonzero(continued)
    # Most numbers have one group, so only the others are looked at one group at a time.
    owners = early - np.arange(len(early))
    later = owners.searchsorted(owners, "right") - np.arange(len(early))
    most = later.max(initial=0)
    if codes.max() > 63 or continued[text_ends - 1].any() or most >= _MOST_GROUPS:
        raise SamesightError("a mask's counts are damaged.")
    numbers = ((codes[~continued] ^ 0x10).view(np.int8) - 0x10).astype(np.int64)
    for distance in range(1, most + 1):
        own = later == distance
        numbers[owners[own]] = numbers[owners[own]] << 5 | codes[early[own]] & 0x1F
    ends = text_ends - early.searchsorted(text_ends)
    starts = np.concatenate([[0], ends[:-1]])
    whole = starts[:, None] + np.arange(3)
    whole = whole[whole < ends[:, None]]
    for parity in range(min(2, len(numbers))):
        _add_up(numbers[parity::2], whole[whole % 2 == parity] // 2)
    return numbers, starts


def _add_up(changes: NDArray[np.int64], restarts: NDArray[np.int64]) -> None:
    """A running sum in place, which starts again at each of these places. The first is 0."""
    changes[restarts[1:]] -= np.add.reduceat(changes, restarts)[:-1]
    np.cumsum(changes, out=changes)
