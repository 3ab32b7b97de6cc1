"""Results from the forms in which people's own code holds them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samesight.base.arrays import Floats, as_array
from samesight.base.collector import collector_paused
from samesight.base.errors import SamesightError, explained, located
from samesight.core.ids import image_ids, spellings
from samesight.core.results import Answer, ImageInfo, Result, Results
from samesight.tasks.detections.coco import from_coco
from samesight.tasks.detections.libraries import from_library, is_library_result
from samesight.tasks.detections.objects import (
    Size,
    from_columns,
    from_objects,
    from_tuple,
    has_columns,
    is_object,
)
from samesight.tasks.detections.result import Detections
from samesight.tasks.keypoints.result import Keypoints
from samesight.tasks.store import load_results
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.text.result import Text

_LISTS = ("detections", "predictions", "objects", "results")
_TABLES = "Arrays of six columns were read as detections: x0, y0, x1, y1, score, class."


@collector_paused()
def as_results(value: Any, name: str) -> Results:
    if isinstance(value, Results):
        return value
    if isinstance(value, str | os.PathLike):
        return load_results(value)
    if isinstance(value, list | tuple) and all(map(_is_coco_row, value)) and not _lack_ids(value):
        return from_coco(list(value), name)
    if isinstance(value, Mapping) and "annotations" in value:
        return from_coco(value, name)
    with located(name):
        items = _by_image(value)
        keys, are_tables = image_ids(items), _are_tables(list(items.values()))
        # Among arrays of other shapes, one that has six columns is no table.
        answers = {
            key: Answer(Tensors({"output": item})) if _is_array(item) and not are_tables else as_answer(item)
            for key, item in zip(keys, items.values(), strict=True)
        }
        if len(answers) < len(items):
            raise SamesightError('two keys name one image, as 7 and "007" do. Rename one.')
    return Results(
        by_image={key: answer.result for key, answer in answers.items()},
        name=name,
        images={key: ImageInfo(*answer.size) for key, answer in answers.items() if answer.size},
        labels={label: text for answer in answers.values() for label, text in answer.labels.items()},
        notes=list(dict.fromkeys(note for answer in answers.values() for note in answer.notes)),
        spelled=spellings(items, keys),
    )


def as_answer(value: Any, size: Size | None = None, labels: Mapping[int, str] | None = None) -> Answer:
    """One image's result from whatever people's code returns for it. docs/formats.md lists the forms.

    size: the image's width and height, for forms that are in fractions of it.
    labels: class names by id, for forms that give only names.
    """
    with explained(f"this {type(value).__name__} cannot be read as a result", "Check its keys and shapes."):
        return _answer(value, size, labels or {})


def _answer(value: Any, size: Size | None, labels: Mapping[int, str]) -> Answer:
    if is_library_result(value):
        return from_library(value)
    if isinstance(value, list | tuple):
        return _from_sequence(value, size, labels)
    if has_columns(value):
        return from_columns(value, size, labels)
    if is_object(value):
        return from_objects([value], size, labels)
    if isinstance(value, Mapping) and len(lists := [key for key in _LISTS if key in value]) == 1:
        inner = value[lists[0]]
        if isinstance(inner, list) and all(map(is_object, inner)):
            return _from_sequence(inner, size, labels)
    if _is_array(value) and (tuple(value.shape) == (0,) or _are_tables([value])):
        return Answer(_from_table(value), [_TABLES])
    return Answer(_as_result(value))


def _from_sequence(items: Sequence[Any], size: Size | None, labels: Mapping[int, str]) -> Answer:
    if not items:
        return Answer(Detections([], [], []))
    if all(map(is_object, items)):
        return from_objects(items, size, labels)
    if answer := from_tuple(items):
        return answer
    if all(isinstance(row, list | tuple) and len(row) == 3 for row in items) and (
        answer := from_tuple(tuple(zip(*items, strict=True)))
    ):
        return answer
    if all(map(_is_six_numbers, items)) and _are_tables(
        [table := np.array([list(map(float, x)) for x in items])]
    ):
        return Answer(_from_table(table), [_TABLES])
    if len(items) == 1:
        return _answer(items[0], size, labels)
    raise SamesightError(
        f"this {type(items).__name__} of {len(items)} is not one image's result. "
        "Give (boxes, scores, classes), a dict for each object, or a dict of arrays by name."
    )


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, Result)


def _is_six_numbers(row: Any) -> bool:
    if not isinstance(row, list | tuple):
        return tuple(getattr(row, "shape", ())) == (6,)
    return len(row) == 6 and all(isinstance(x, int | float) or getattr(x, "shape", None) == () for x in row)


def _lack_ids(rows: Sequence[Any]) -> bool:
    return bool(rows) and not any("image_id" in row for row in rows)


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
    if isinstance(value, list | tuple):
        is_one = all(map(is_object, value)) or (isinstance(value, tuple) and from_tuple(value))
        return {0: value} if is_one else dict(enumerate(value))
    if len(getattr(value, "shape", ())) == 3 and _are_tables(list(value)):
        return dict(enumerate(value))
    if not isinstance(value, Mapping) or is_library_result(value) or has_columns(value):
        return {0: value}
    if len(value) == 1 and next(iter(value)) in _LISTS:
        return {0: value}
    items = list(value.values())
    are_answers = all(
        isinstance(item, Result | Mapping | str | list | tuple) or is_library_result(item) for item in items
    )
    return value if (are_answers and "keypoints" not in value) or _are_tables(items) else {0: value}


def _as_keypoints(value: Mapping[Any, Any]) -> Keypoints | None:
    """Those of one object, perhaps in a batch of one, if the dict holds nothing more."""
    others = [key for key in value if key != "keypoints"]
    if "keypoints" not in value or others not in ([], ["scores"], ["keypoint_scores"]):
        return None
    with explained("keypoints and their scores must be numbers"):
        points, *scores = (as_array(value[key], np.float64) for key in ("keypoints", *others))
    points = points[0] if points.ndim == 3 and len(points) == 1 else points
    if (
        points.ndim != 2
        or points.shape[1] not in (2, 3 - len(scores))
        or any(x.size != len(points) for x in scores)
    ):
        return None
    return Keypoints(np.column_stack([points, *(each.ravel() for each in scores)]))


def _as_result(value: Any) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, Mapping) and (keypoints := _as_keypoints(value)):
        return keypoints
    if isinstance(value, Mapping) and all(hasattr(item, "shape") for item in value.values()):
        return Tensors(value)
    if hasattr(value, "shape"):
        return Tensors({"output": value})
    raise SamesightError(
        f"this {type(value).__name__} is no result. "
        "Give a file, COCO rows, arrays, or dicts with boxes, scores and labels."
    )
