"""COCO results and annotation files, as any tool writes them."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, repeat
from operator import contains, itemgetter
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.base.errors import SamesightError, located
from samesight.core.ids import ImageId, image_ids, spellings
from samesight.core.results import ImageInfo, Result, Results
from samesight.tasks.detections.boxes import are_rotated, as_bboxes
from samesight.tasks.detections.masks import as_masks, bounding_box
from samesight.tasks.detections.pose.points import boxes_around, padded, with_scores
from samesight.tasks.detections.result import Detections, without_boxes

_ROWS_THAT_SHOW_KEYS = 100
_Row = tuple[list[float], float, int]


class _Columns(NamedTuple):
    images: list[Any]
    boxes: Floats
    scores: Floats
    classes: Floats


def from_coco(document: Any, name: str) -> Results:
    """Read a list of results, or an annotations file, whose boxes score 1 unless they say otherwise."""
    rows = document.get("annotations") if isinstance(document, Mapping) else document
    if not isinstance(rows, list):
        raise SamesightError(f"{name} is neither a list of COCO results nor a COCO annotations file.")
    annotated = rows is not document
    images = _section(document, "images", name) if annotated else []
    categories = _section(document, "categories", name) if annotated else []
    scored = not annotated or any(isinstance(row, dict) and "score" in row for row in rows)
    if not scored:
        _refuse_other_scores(rows, name)
    columns = _plain_columns(rows, scored) or _any_columns(rows, scored, name)
    with located(name):
        keys = image_ids(names := [image["id"] for image in images] + columns.images)
    listed = dict(zip(keys, images, strict=False))
    if columns.boxes.size and not are_rotated(columns.boxes):
        with np.errstate(invalid="ignore", over="ignore"):
            columns.boxes[:, 2:] += columns.boxes[:, :2]
    masked = any(map(contains, rows, repeat("segmentation")))
    masks = [row.get("segmentation") for row in rows] if masked else []
    pointed = rows if any(map(contains, rows, repeat("keypoints"))) else []
    return Results(
        by_image={
            key: _detections(columns, masks, pointed, own, f"{name}, image {key}")
            for key, own in rows_by_image(keys, len(images)).items()
        },
        name=name,
        lists_every_image=bool(images),
        images={key: info for key, image in listed.items() if (info := _image_info(image))},
        labels=_labels(categories, name),
        spelled=spellings(names, keys),
    )


def _refuse_other_scores(rows: list[Any], name: str) -> None:
    """Annotations have no scores, and each counts as 1. Predictions in their form may have them under another key."""
    for row in rows[:_ROWS_THAT_SHOW_KEYS]:
        for key, value in row.items() if isinstance(row, dict) else ():
            named = isinstance(key, str) and key.lower().startswith(("conf", "score", "prob"))
            if named or (isinstance(value, float) and 0 < value < 1 and key != "area"):
                raise SamesightError(
                    f"{name} has {key!r:.40} in its rows, and no 'score'. Rename it to that."
                )


def rows_by_image(keys: list[ImageId], listed: int) -> dict[ImageId, Indices]:
    """keys: those of the `listed` images, and then that of each row."""
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    image = np.fromiter(map(places.__getitem__, keys), np.int64)[listed:]
    ends = np.bincount(image, minlength=len(places)).cumsum()
    return dict(zip(places, np.split(np.argsort(image, kind="stable"), ends), strict=False))


def to_coco(by_image: Mapping[ImageId, Result]) -> list[dict[str, Any]]:
    rows = []
    for key, found in by_image.items():
        assert isinstance(found, Detections)
        boxes = as_bboxes(found.boxes).round(6 if are_rotated(found.boxes) else 4).tolist()
        for index, box in enumerate(boxes):
            row = {"image_id": key, "category_id": int(found.classes[index]), "bbox": box}
            row["score"] = round(float(found.scores[index]), 8)
            if found.masks and found.masks[index] is not None:
                row["segmentation"] = found.masks[index]
            if found.keypoints is not None and found.keypoints.size:
                row["keypoints"] = found.keypoints[index].round(6).ravel().tolist()
            if found.boxless:
                del row["bbox"]
            rows.append(row)
    return rows


def _section(document: Mapping[str, Any], key: str, name: str) -> list[dict[str, Any]]:
    entries = document.get(key) or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "id" in entry for entry in entries
    ):
        raise SamesightError(f"{name}: {key!r} must be a list of objects that each have an id.")
    return entries


def _image_info(image: dict[str, Any]) -> ImageInfo | None:
    """The size only helps to draw and group the results, so an image may lack it."""
    try:
        width, height = (_whole(image.get(side), side) for side in ("width", "height"))
    except ValueError:
        return None
    file_name = image.get("file_name")
    return ImageInfo(width, height, str(file_name) if file_name else None) if min(width, height) > 0 else None


def _labels(categories: list[dict[str, Any]], name: str) -> dict[int, str]:
    try:
        return {
            _whole(row["id"], "a category's id"): str(row["name"]) for row in categories if row.get("name")
        }
    except ValueError as error:
        raise SamesightError(f"{name}: {error}. Number the categories.") from error


def _plain_columns(rows: list[Any], scored: bool) -> _Columns | None:
    """All rows at once, where they are as nearly every tool writes them."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if set(map(type, rows)) != {dict}:
            return None
        boxes = list(map(itemgetter("bbox"), rows))
        if set(map(type, boxes)) != {list} or set(map(len, boxes)) not in ({4}, {5}):
            return None
        classes = np.fromiter(map(itemgetter("category_id"), rows), np.float64)
        if ((classes == classes.round()) & (np.abs(classes) < 2**53)).all():
            return _Columns(
                list(map(itemgetter("image_id"), rows)),
                np.fromiter(chain.from_iterable(boxes), np.float64).reshape(len(rows), -1),
                np.fromiter(map(itemgetter("score"), rows), np.float64) if scored else np.ones(len(rows)),
                classes,
            )
    return None


def _any_columns(rows: list[Any], scored: bool, name: str) -> _Columns:
    """Row by row, which takes every form and can say where a fault lies."""
    parsed = []
    for number, row in enumerate(rows, 1):
        try:
            parsed.append(_row(row, scored))
            if len(parsed[-1][0]) != len(parsed[0][0]):
                raise ValueError(
                    f"bbox has {len(parsed[-1][0])} numbers, and row 1's has {len(parsed[0][0])}"
                )
        except KeyError as error:
            raise SamesightError(
                f"{name}, row {number} has no {error}. A row needs image_id, category_id, bbox and score."
            ) from error
        except (ValueError, TypeError, SamesightError) as error:
            raise SamesightError(
                f"{name}, row {number}: {str(error).rstrip('.')}. Correct or delete the row."
            ) from error
    numbers = (np.array([row[field] for row in parsed], np.float64) for field in range(3))
    return _Columns([row["image_id"] for row in rows], *numbers)


def _row(row: Any, scored: bool) -> _Row:
    if not isinstance(row, Mapping):
        raise ValueError("it is not an object")
    if "image_id" not in row:
        raise KeyError("image_id")
    category = _whole(row["category_id"], "category_id")
    score = _number(row["score"], "score") if scored else 1.0
    return _box(row), score, category


def _lacks_box(row: Mapping[str, Any]) -> bool:
    box = row.get("bbox")
    return box is None or (isinstance(box, list) and not box)


def _box(row: Mapping[str, Any]) -> list[float]:
    # COCO's formats for instance segmentation and for keypoints have no boxes.
    if _lacks_box(row):
        [mask] = as_masks([row.get("segmentation")])
        if mask is not None:
            return bounding_box(mask)
        if (points := keypoints_of(row)).size:
            return list(as_bboxes(boxes_around(points))[0])
    box = row["bbox"]
    if isinstance(box, str | dict) or not hasattr(box, "__len__") or len(box) not in (4, 5):
        raise ValueError(
            "bbox must be four numbers: x, y, width, height; or five: cx, cy, width, height, angle"
        )
    return [_number(value, "bbox") for value in box]


def _number(value: Any, what: str) -> float:
    try:
        # JSON has no NaN, so most writers put null in its place.
        return float("nan" if value is None else value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{what} holds {value!r:.40}, which is not a number") from None


def _whole(value: Any, what: str) -> int:
    number = _number(value, what)
    # Beyond 2**53, a float skips whole numbers.
    if not number.is_integer() or abs(number) >= 2**53:
        raise ValueError(f"{what} is {value!r:.40}, which is not a whole number of up to 15 digits")
    return int(number)


def keypoints_of(row: Mapping[str, Any]) -> Floats:
    """(1, K, 3), from COCO's flat triples, or from pairs or nested lists as other tools write them."""
    given = row.get("keypoints")
    with suppress(TypeError, ValueError, OverflowError):
        values = np.array([] if given is None else given, np.float64)
        columns = values.shape[1] if values.ndim == 2 else 2 if values.size % 3 else 3
        if values.ndim in (1, 2) and columns in (2, 3):
            return with_scores(values.reshape(1, -1, columns))
    raise SamesightError("keypoints must be a list of numbers: x, y and a score for each.")


def _detections(
    columns: _Columns, all_masks: list[Any], pointed: list[Any], rows: Indices, where: str
) -> Detections:
    """pointed: every row, if any has keypoints."""
    masks = [all_masks[row] for row in rows.tolist()] if all_masks else []
    own = [pointed[row] for row in rows.tolist()] if pointed else []
    try:
        points = list(map(keypoints_of, own))
        count = max((each.shape[1] for each in points), default=0)
        found = Detections(
            columns.boxes.take(rows, axis=0),
            columns.scores[rows],
            columns.classes[rows],
            masks if any(mask is not None for mask in masks) else None,
            np.concatenate([padded(each, count) for each in points]) if count else None,
        )
    except SamesightError as error:
        raise SamesightError(f"{where}: {error} Write the file again.") from error
    return without_boxes(found) if count and not found.masks and all(map(_lacks_box, own)) else found
