"""COCO results and annotation files, as any tool writes them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from samesight.errors import SamesightError
from samesight.results.ids import ImageId, image_id
from samesight.results.types import Detections, ImageInfo, Result, Results

_Row = tuple[list[float], float, int, Any]


def from_coco(document: Any, name: str) -> Results:
    """Read a list of results, or an annotations file, whose boxes score 1 unless they say otherwise."""
    rows = document.get("annotations") if isinstance(document, Mapping) else document
    if not isinstance(rows, list):
        raise SamesightError(f"{name} is neither a list of COCO results nor a COCO annotations file.")
    annotated = rows is not document
    images = _section(document, "images", name) if annotated else []
    categories = _section(document, "categories", name) if annotated else []
    grouped: dict[ImageId, list[_Row]] = defaultdict(list)
    sizes = {}
    for image in images:
        key = _id(image["id"], name)
        grouped[key] = []
        if all(isinstance(image.get(side), int) and image[side] > 0 for side in ("width", "height")):
            file_name = image.get("file_name")
            sizes[key] = ImageInfo(image["width"], image["height"], str(file_name) if file_name else None)
    scored = not annotated or any(isinstance(row, dict) and "score" in row for row in rows)
    for number, row in enumerate(rows, 1):
        try:
            parsed = _row(row, scored)
        except KeyError as error:
            raise SamesightError(
                f"{name}, row {number} has no {error}. A row needs image_id, category_id, bbox and score."
            ) from error
        except (ValueError, TypeError, OverflowError) as error:
            raise SamesightError(f"{name}, row {number}: {error}. Correct or delete the row.") from error
        grouped[_id(row["image_id"], name)].append(parsed)
    return Results(
        by_image={key: _detections(rows, f"{name}, image {key}") for key, rows in grouped.items()},
        name=name,
        lists_every_image=bool(images),
        images=sizes,
        labels={
            row["id"]: str(row["name"]) for row in categories if isinstance(row["id"], int) and "name" in row
        },
    )


def to_coco(by_image: Mapping[ImageId, Result]) -> list[dict[str, Any]]:
    rows = []
    for key, found in by_image.items():
        assert isinstance(found, Detections)
        with np.errstate(invalid="ignore"):
            boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]]).round(4).tolist()
        for index, box in enumerate(boxes):
            row = {"image_id": key, "category_id": int(found.classes[index]), "bbox": box}
            row["score"] = round(float(found.scores[index]), 8)
            if found.masks and found.masks[index] is not None:
                row["segmentation"] = found.masks[index]
            rows.append(row)
    return rows


def _section(document: Mapping[str, Any], key: str, name: str) -> list[dict[str, Any]]:
    entries = document.get(key) or []
    if not isinstance(entries, list) or not all(
        isinstance(entry, dict) and "id" in entry for entry in entries
    ):
        raise SamesightError(f"{name}: {key!r} must be a list of objects that each have an id.")
    return entries


def _id(value: Any, name: str) -> ImageId:
    if isinstance(value, str):
        return image_id(value.strip())
    try:
        return _whole(value, "image id")
    except ValueError as error:
        raise SamesightError(f"{name}: {error}. Use whole numbers or text.") from error


def _row(row: Any, scored: bool) -> _Row:
    if not isinstance(row, dict):
        raise ValueError("it is not an object")
    if "image_id" not in row:
        raise KeyError("image_id")
    box = row["bbox"]
    if isinstance(box, str | dict) or not hasattr(box, "__len__") or len(box) != 4:
        raise ValueError("bbox must be four numbers: x, y, width, height")
    category = _whole(row["category_id"], "category_id")
    if abs(category) >= 2**63:
        raise ValueError("category_id is too large")
    score = _number(row["score"], "score") if scored else 1.0
    return [_number(value, "bbox") for value in box], score, category, row.get("segmentation")


def _number(value: Any, what: str) -> float:
    try:
        # JSON has no NaN, so most writers put null in its place.
        return float("nan" if value is None else value)
    except (TypeError, ValueError):
        raise ValueError(f"{what} holds {value!r:.40}, which is not a number") from None


def _whole(value: Any, what: str) -> int:
    if isinstance(value, int):
        return value
    number = _number(value, what)
    if not number.is_integer():
        raise ValueError(f"{what} is {value!r:.40}, which is not a whole number")
    return int(number)


def _detections(rows: list[_Row], where: str) -> Detections:
    boxes = np.array([row[0] for row in rows]).reshape(-1, 4)
    with np.errstate(invalid="ignore", over="ignore"):
        boxes[:, 2:] += boxes[:, :2]
    masks = [row[3] for row in rows]
    try:
        return Detections(
            boxes,
            [row[1] for row in rows],
            [row[2] for row in rows],
            masks if any(mask is not None for mask in masks) else None,
        )
    except SamesightError as error:
        raise SamesightError(f"{where}: {error} Write the file again.") from error
