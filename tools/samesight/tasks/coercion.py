"""Results from the forms in which people's own tests hold them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from samesight.base.arrays import Floats, as_array
from samesight.base.collector import collector_paused
from samesight.base.errors import SamesightError, located
from samesight.core.ids import image_ids, spellings
from samesight.core.results import Result, Results
from samesight.tasks.detections.coco import from_coco
from samesight.tasks.detections.result import Detections
from samesight.tasks.store import load_results
from samesight.tasks.tensors.result import Tensors


@collector_paused()
def as_results(value: Any, name: str) -> Results:
    if isinstance(value, Results):
        return value
    if isinstance(value, str | os.PathLike):
        return load_results(value)
    if isinstance(value, list | tuple) and all(map(_is_coco_row, value)):
        return from_coco(list(value), name)
    if isinstance(value, Mapping) and "annotations" in value:
        return from_coco(value, name)
    with located(name):
        items = _by_image(value)
        keys, are_tables = image_ids(items), _are_tables(list(items.values()))
        by_image = dict(
            zip(keys, map(_from_table if are_tables else _as_result, items.values()), strict=True)
        )
        if len(by_image) < len(items):
            raise SamesightError('two keys name one image, as 7 and "007" do. Rename one.')
    notes = (
        ["Arrays of six columns were read as detections: x0, y0, x1, y1, score, class."] if are_tables else []
    )
    return Results(by_image=by_image, name=name, notes=notes, spelled=spellings(items, keys))


def _rows(value: Any) -> Floats | None:
    """Those of an (N, 6) array, perhaps in a batch of one, without its padding."""
    shape = tuple(getattr(value, "shape", (1,)))
    if shape not in ((0,), (*shape[:1], 6), (1, *shape[1:2], 6)):
        return None
    rows = as_array(value, np.float64).reshape(-1, 6)
    return np.asarray(rows[~((rows[:, 4:] < 0).any(axis=1) & (rows[:, :4] == rows[:, :1]).all(axis=1))])


def _are_tables(values: list[Any]) -> bool:
    """Whether they are detections as YOLO's NMS gives them."""
    tables = [table for value in values if (table := _rows(value)) is not None]
    if len(tables) < len(values) or not any(6 in value.shape for value in values):
        return False
    rows = np.vstack(tables)
    rows = rows[np.isfinite(rows).all(axis=1)]
    return bool((rows[:, 5] % 1 == 0).all() and (rows[:, 4:] >= 0).all() and (rows[:, 4] <= 100).all())


def _from_table(value: Any) -> Detections:
    rows = _rows(value)
    assert rows is not None
    return Detections(rows[:, :4], rows[:, 4], np.nan_to_num(rows[:, 5], posinf=0, neginf=0))


def _is_coco_row(row: Any) -> bool:
    return isinstance(row, Mapping) and "boxes" not in row and ("bbox" in row or "image_id" in row)


def _by_image(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple) or (
        len(getattr(value, "shape", ())) == 3 and _are_tables(list(value))
    ):
        return dict(enumerate(value))
    if isinstance(value, Mapping) and (
        all(isinstance(item, Result | Mapping) for item in value.values())
        or _are_tables(list(value.values()))
    ):
        return value
    return {0: value}


def _as_result(value: Any) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, Mapping) and {"boxes", "scores", "labels"} <= value.keys():
        return Detections(value["boxes"], value["scores"], value["labels"], value.get("masks"))
    if isinstance(value, Mapping) and all(hasattr(item, "shape") for item in value.values()):
        return Tensors(value)
    if hasattr(value, "shape"):
        return Tensors({"output": value})
    raise SamesightError(
        f"this {type(value).__name__} is no result. "
        "Give a file, COCO rows, arrays, or dicts with boxes, scores and labels."
    )
