"""One image's result from the forms in which people's own code holds it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from samesight.base.arrays import Floats, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Answer, Result
from samesight.tasks.classes.result import as_given
from samesight.tasks.detections.libraries import from_library, is_library_result
from samesight.tasks.detections.objects import (
    Size,
    from_columns,
    from_objects,
    from_tuple,
    has_columns,
    is_object,
    is_scalar,
    numbers_of,
)
from samesight.tasks.detections.result import Detections
from samesight.tasks.embeddings.result import Embedding
from samesight.tasks.keypoints.result import Keypoints
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.text.result import Text

LISTS = ("detections", "predictions", "objects", "results")
_TABLES = "Arrays of six columns were read as detections: x0, y0, x1, y1, score, class."


def _class_map(values: Any) -> SegmentationMap:
    """Many runtimes give class ids as floats."""
    with explained("a class map must be rows of class ids"):
        ids = as_array(values)
    is_whole = ids.dtype.kind == "f" and (np.abs(ids) < 2**31).all() and (ids == ids.round()).all()
    return SegmentationMap(ids.astype(np.int64) if is_whole else ids)


_KINDS: dict[str, Callable[[Any], Result]] = {
    "probabilities": as_given,
    "class_map": _class_map,
    "embedding": Embedding,
}


def as_answer(value: Any, size: Size | None = None, labels: Mapping[int, str] | None = None) -> Answer:
    """One image's result from whatever people's code returns for it. docs/formats.md lists the forms.

    size: the image's width and height, for forms that are in fractions of it.
    labels: class names by id, for forms that give only names.
    """
    with explained(f"this {type(value).__name__} cannot be read as a result", "Check its keys and shapes."):
        return _answer(value, size, labels or {})


def as_program_answer(value: Any, size: Size | None, labels: Mapping[int, str] | None = None) -> Answer:
    """The same from a program, which may have only JSON's types, and says by a key what an array is."""
    if names_its_kind(value):
        [(key, values)] = value.items()
        return Answer(_KINDS[key](values))
    return as_answer(_with_arrays(value), size, labels)


def names_its_kind(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and value.keys() <= _KINDS.keys()


def _answer(value: Any, size: Size | None, labels: Mapping[int, str]) -> Answer:
    if is_library_result(value):
        return from_library(value)
    if isinstance(value, list | tuple):
        return _from_sequence(value, size, labels)
    if has_columns(value):
        return from_columns(value, size, labels)
    if is_object(value):
        return from_objects([value], size, labels)
    if isinstance(value, Mapping) and len(lists := [key for key in LISTS if key in value]) == 1:
        inner = value[lists[0]]
        if isinstance(inner, list) and all(map(is_object, inner)):
            return _from_sequence(inner, size, labels)
    if is_array(value) and (tuple(value.shape) == (0,) or are_tables([value])):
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
    if all(map(_is_six_numbers, items)) and are_tables([table := np.array([numbers_of(x) for x in items])]):
        return Answer(_from_table(table), [_TABLES])
    if len(items) == 1:
        return _answer(items[0], size, labels)
    raise SamesightError(
        f"this {type(items).__name__} of {len(items)} is not one image's result. "
        "Give (boxes, scores, classes), a dict for each object, or a dict of arrays by name."
    )


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, Result)


def _is_six_numbers(row: Any) -> bool:
    if not isinstance(row, list | tuple):
        return tuple(getattr(row, "shape", ())) == (6,)
    return len(row) == 6 and all(map(is_scalar, row))


def _rows(value: Any) -> Floats | None:
    """Those of an (N, 6) array, perhaps in a batch of one, without its padding."""
    shape = tuple(getattr(value, "shape", (1,)))
    if shape not in ((0,), (*shape[:1], 6), (1, *shape[1:2], 6)):
        return None
    rows = as_array(value, np.float64).reshape(-1, 6)
    return np.asarray(rows[~((rows[:, 4:] < 0).any(axis=1) & (rows[:, :4] == rows[:, :1]).all(axis=1))])


def are_tables(values: list[Any]) -> bool:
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
    if isinstance(value, Mapping) and value.keys() == {"text"} and isinstance(value["text"], str):
        return Text(value["text"])
    if isinstance(value, Mapping) and (keypoints := _as_keypoints(value)):
        return keypoints
    if isinstance(value, Mapping) and all(hasattr(item, "shape") for item in value.values()):
        return Tensors(value)
    if hasattr(value, "shape"):
        return Tensors({"output": value})
    raise SamesightError(
        f"this {type(value).__name__} is no result. "
        "Give a file, COCO rows, arrays, a line of text, or dicts with boxes, scores and labels."
    )


def _with_arrays(value: Any) -> Any:
    """JSON has no arrays, and so gives scores or a tensor as lists of numbers."""
    if type(value) is dict and not is_object(value):
        arrays = {key: _with_arrays(part) for key, part in value.items()}
        return arrays if all(isinstance(part, np.ndarray) for part in arrays.values()) else value
    if _holds_numbers(value):
        with suppress(TypeError, ValueError, RuntimeError):
            if (array := np.atleast_1d(value)).dtype.kind in "iuf":
                return array
    return value


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _holds_numbers(value[0])
    return isinstance(value, int | float | np.number)
