"""How far the masks of paired detections differ."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from samesight.base.arrays import Array, Floats
from samesight.core.tolerances import POLYGON_PIXELS, Tolerances
from samesight.tasks.detections.masks import Mask, Rle, as_rle, extent

# Some releases of pycocotools count the masks of one call in a byte.
_BATCH = 240
# It measures every pair of two lists, and a call costs as much as many pairs do.
_TABLE = 6
_NOT_LAST = dict.fromkeys(range(ord("0") + 32, ord("0") + 64))


class MaskChange(NamedTuple):
    """NaN stands for what could not be measured."""

    error: float = np.nan
    """In tolerances."""
    iou: float = np.nan
    kept: float = np.nan
    """The IoU, without a move of the edge that is too small to matter. That may be all of a mask of specks."""
    growth: float = np.nan
    """The mean outward move of the edge, in pixels."""
    x: float = np.nan
    y: float = np.nan


_UNKNOWN, _EQUAL, _UNRELATED = MaskChange(), MaskChange(0, 1, 1, 0, 0, 0), MaskChange(np.inf, 0, 0)


def mask_changes(pairs: Iterator[tuple[Mask | None, ...]], tolerances: Tolerances) -> Floats:
    """A row for each pair, with the fields of `MaskChange`."""
    batches = [np.empty((0, len(MaskChange._fields)))]
    while batch := [_prepared(*pair) for pair in islice(pairs, _BATCH)]:
        changes = np.array([each if isinstance(each, MaskChange) else _UNKNOWN for each in batch], np.float64)
        if measurable := {row: each for row, each in enumerate(batch) if not isinstance(each, MaskChange)}:
            ones, others, traced = map(list, zip(*measurable.values(), strict=True))
            changes[list(measurable)] = _measured(ones, others, np.array(traced), tolerances)
        batches.append(changes)
    return np.vstack(batches)


def _prepared(first: Mask | None, second: Mask | None) -> MaskChange | tuple[Rle, Rle, int]:
    """The change where it is evident. Else run lengths of one size, and how many of the two were polygons."""
    if first == second:
        return _UNKNOWN if first is None else _EQUAL
    if isinstance(first, dict) and isinstance(second, dict):
        return (first, second, 0) if first["size"] == second["size"] else _UNRELATED
    if first is None or second is None:
        # Tools that trace polygons write none for an empty mask.
        present = first or second or []
        return _UNRELATED if coco_mask.area(as_rle(present, *extent(present))) else _UNKNOWN
    extents = [extent(mask) for mask in (first, second) if isinstance(mask, dict)]
    height, width = extents[0] if extents else map(max, extent(first), extent(second))
    return as_rle(first, height, width), as_rle(second, height, width), 2 - len(extents)


def _measured(firsts: list[Rle], seconds: list[Rle], traced: Array, tolerances: Tolerances) -> Floats:
    areas = np.array([coco_mask.area(side) for side in (firsts, seconds)], np.int64)
    around = np.array([coco_mask.toBbox(side) for side in (firsts, seconds)])
    overlap = np.concatenate(
        [_ious(firsts[at : at + _TABLE], seconds[at : at + _TABLE]) for at in range(0, len(firsts), _TABLE)]
    )
    total = areas.sum(axis=0)
    shared = np.rint(total * overlap / (1 + overlap))
    changed, union = total - 2 * shared, total - shared
    perimeter = 2 * around[..., 2:].sum(axis=2).max(axis=0)
    middles = around[..., :2] + around[..., 2:] / 2
    with np.errstate(invalid="ignore"):
        # A single pixel whose probability is at the threshold flips at any precision.
        edge = np.maximum(changed - 2, 0) / perimeter - (traced > 0) * POLYGON_PIXELS
        error = np.minimum(
            np.maximum(edge, 0) / tolerances.mask_pixels, changed / union / tolerances.mask_of_area
        )
        # Specks and holes make the edge longer than the box around it, by the runs in each column.
        folds = (np.array([_runs(firsts), _runs(seconds)]) / around[..., 2].clip(1)).min(axis=0).clip(1)
        floor = tolerances.bias_pixels * folds
        lost = changed / union * np.sqrt(1 - (floor / np.maximum(edge, floor)) ** 2)
        changes = np.column_stack(
            [error, shared / union, 1 - lost, (areas[1] - areas[0]) / perimeter, middles[1] - middles[0]]
        )
    changes[(traced == 1) | ~areas.all(axis=0), 3:] = np.nan
    changes[changed == 0] = _EQUAL
    return changes


def _runs(masks: list[Rle]) -> list[int]:
    """Those inside each mask. In COCO's text, the last character of a length is one of the first 32."""
    return [len(mask["counts"].translate(_NOT_LAST)) // 2 for mask in masks]


def _ious(firsts: list[Rle], seconds: list[Rle]) -> Floats:
    return np.asarray(coco_mask.iou(firsts, seconds, [0] * len(seconds))).diagonal()
