"""One image's detections from plain Python: columns in a dict or a tuple, or a row for each object.

A key's name alone says how its boxes are read. Their values never do, or one side's images would be read in several
ways, and a port that gives the wrong form would pass.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from samesight.base.arrays import Array, Floats, as_array
from samesight.base.errors import SamesightError
from samesight.core.results import Answer
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.coco import keypoints_of
from samesight.tasks.detections.pose.points import padded
from samesight.tasks.detections.result import Detections

_BOXES = (
    *("boxes", "xyxy", "cxcywh", "xywhr", "ltwh", "tlwh", "xyxyn", "detection_boxes"),
    *("bboxes", "pred_boxes", "bbox", "box", "bounding_box", "rect", "xywh"),
)
_SCORES = (
    *("scores", "score", "confidences", "confidence", "confs", "conf"),
    *("detection_scores", "pred_scores", "probs", "prob", "probability"),
)
_CLASSES = (
    *(
        "category_id",
        "class_id",
        "class_ids",
        "category_ids",
        "label_id",
        "labels",
        "classes",
        "class",
        "cls",
    ),
    *(
        "label",
        "detection_classes",
        "pred_classes",
        "pred_labels",
        "category",
        "class_name",
        "class_names",
        "name",
    ),
)
_MASKS = ("masks", "mask", "pred_masks", "segmentation", "segments")
_KEYPOINTS = ("keypoints", "pred_keypoints", "kpts", "landmarks")
_NO_RESULT = ("image_id", "id", "track_id", "tracker_id", "num_detections", "area", "file_name")
_EDGES = {
    ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"): "corners",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x_min", "y_min", "x_max", "y_max"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("left", "top", "width", "height"): "ltwh",
    ("cx", "cy", "w", "h"): "cxcywh",
    ("x_center", "y_center", "width", "height"): "cxcywh",
    ("x", "y", "width", "height"): "xywh",
    ("x", "y", "w", "h"): "xywh",
}
_PLAIN = ("boxes", "xyxy", "xywhr")
_FRACTIONS = ("xyxyn", "detection_boxes")
Size = tuple[int, int]


def rotated_from_corners(corners: Floats) -> Floats:
    """(N, 5) from the four corners of each box in turn. The width is the longer side."""
    first, second, third, fourth = np.moveaxis(corners.reshape(-1, 4, 2), 1, 0)
    sides = np.stack([first - second + fourth - third, first - fourth + second - third], axis=1) / 2
    lengths = np.linalg.norm(sides, axis=2)
    along = np.where(lengths[:, :1] >= lengths[:, 1:], sides[:, 0], sides[:, 1])
    angles = (np.arctan2(along[:, 1], along[:, 0]) + np.pi / 4) % np.pi - np.pi / 4
    return np.column_stack([(first + second + third + fourth) / 4, np.sort(lengths)[:, ::-1], angles])


def is_object(row: Any) -> bool:
    """Whether it is a dict that describes one object."""
    if not isinstance(row, Mapping):
        return False
    box = row.get(_key(row, _BOXES))
    shape = (len(box),) if isinstance(box, list | tuple) and all(map(is_scalar, box)) else _shape(box)
    return bool(_edges(box if isinstance(box, Mapping) else row)) or shape in ((4,), (5,))


def is_scalar(value: Any) -> bool:
    """Writers of JSON give null for NaN, and some put each number in quotes."""
    return value is None or isinstance(value, int | float | str) or getattr(value, "shape", None) == ()


def numbers_of(values: Iterable[Any]) -> list[float]:
    return [np.nan if value is None else float(value) for value in values]


def has_columns(value: Any) -> bool:
    """Whether it is a dict of boxes and scores, and not of a network's raw outputs under such names."""
    if not isinstance(value, Mapping):
        return False
    if {"boxes", "scores", "labels"} <= value.keys():
        return True
    boxes, scores = (_shape(value.get(_key(value, names))) for names in (_BOXES, _SCORES))
    batch = int(_key(value, _CLASSES) is not None and len(boxes) == 3 and boxes[0] == 1)
    return _are_columns(boxes[batch:], scores[batch:])


def from_columns(value: Mapping[Any, Any], size: Size | None, labels: Mapping[int, str]) -> Answer:
    keys = [_key(value, names) for names in (_BOXES, _SCORES, _CLASSES, _MASKS, _KEYPOINTS)]
    columns: list[Any] = [None if key is None else value[key] for key in keys]
    if len(shape := _shape(columns[0])) == 3 and shape[0] == 1:
        columns = [None if column is None else column[0] for column in columns]
    if "num_detections" in value:
        count = int(as_array(value["num_detections"]).item())
        columns = [None if column is None else column[:count] for column in columns]
    boxes, scores, classes, masks, points = columns
    corners, notes = _corners(as_array(boxes, np.float64), str(keys[0]), size)
    ids = np.zeros(len(scores)) if classes is None else _class_ids(classes, labels)
    notes += ["The detections name no class, so all are of class 0."] if classes is None else []
    found = Detections(corners, scores, ids, masks, points)
    needs_size = keys[0] in _FRACTIONS and corners.shape[1:] == (4,) and len(found) > 0
    return Answer(found, [*notes, *_left_out(value.keys() - set(keys))], needs_size=needs_size)


def from_objects(rows: Sequence[Mapping[Any, Any]], size: Size | None, labels: Mapping[int, str]) -> Answer:
    forms, boxes = zip(*map(_box, rows), strict=True)
    if len(set(forms)) > 1:
        raise SamesightError("the objects give their boxes in several forms. Use one.")
    score, label = _key(rows[0], _SCORES), _key(rows[0], _CLASSES)
    if score is None:
        raise SamesightError("the objects have no score. Give each its 'score' or 'confidence'.")
    columns: dict[str, Any] = {"scores": numbers_of(row[score] for row in rows)}
    if label is not None:
        columns["classes"] = [
            row[label] if isinstance(row[label], str) else float(row[label]) for row in rows
        ]
    if any(_key(row, _MASKS) for row in rows):
        columns["masks"] = [_mask(row.get(_key(row, _MASKS))) for row in rows]
    points = [_points(row.get(_key(row, _KEYPOINTS))) for row in rows]
    if count := max(each.shape[1] for each in points):
        columns["keypoints"] = np.concatenate([padded(each, count) for each in points])
    form, table = forms[0], np.array(boxes)
    form, table = ("xywhr", rotated_from_corners(table)) if form == "corners" else (form, table)
    answer = from_columns(columns | {form: table}, size, labels)
    read = {*_BOXES, *_SCORES, *_MASKS, *_KEYPOINTS, *_edges(rows[0])}
    return answer._replace(notes=[*answer.notes, *_left_out(rows[0].keys() - read)])


def from_tuple(parts: Any) -> Answer | None:
    """Boxes, scores and classes in any order, perhaps each in a batch of one."""
    if not isinstance(parts, tuple | list) or len(parts) != 3:
        return None
    shapes = list(map(_shape, parts))
    batch = int(all(len(shape) > 1 and shape[0] == 1 for shape in shapes))
    place = max(range(3), key=lambda index: len(shapes[index]))
    others = [index for index in range(3) if index != place]
    if not all(_are_columns(shapes[place][batch:], shapes[index][batch:]) for index in others):
        return None
    scores, classes = (as_array(parts[index], np.float64).ravel() for index in others)
    if not _are_whole(classes):
        scores, classes = classes, scores
    if not _are_whole(classes):
        return None
    boxes = as_array(parts[place][0] if batch else parts[place], np.float64)
    return Answer(Detections(boxes, scores, classes), _corners(boxes, "", None)[1])


def _are_whole(values: Array) -> bool:
    return bool((values == values.round()).all())


def _are_columns(boxes: tuple[int, ...], scores: tuple[int, ...]) -> bool:
    return len(scores) == 1 and (boxes in ((*scores, 4), (*scores, 5)) or boxes == scores == (0,))


def _shape(value: Any) -> tuple[int, ...]:
    """Of an array or of nested lists of numbers, by their first items. Anything else has none."""
    if not isinstance(value, list | tuple):
        return tuple(getattr(value, "shape", ()))
    if value and not (isinstance(value[0], int | float | list | tuple) or hasattr(value[0], "shape")):
        return ()
    return (len(value), *(_shape(value[0]) if value else ()))


def _key(value: Mapping[Any, Any], names: Iterable[str]) -> str | None:
    return next((name for name in names if value.get(name) is not None), None)


def _edges(value: Mapping[Any, Any]) -> tuple[str, ...]:
    return next(
        (names for names in _EDGES if all(name in value and not _shape(value[name]) for name in names)), ()
    )


def _box(row: Mapping[Any, Any]) -> tuple[str, list[float]]:
    key = _key(row, _BOXES)
    box = row if key is None else row[key]
    if isinstance(box, Mapping):
        return _EDGES[_edges(box)], numbers_of(box[name] for name in _edges(box))
    numbers = numbers_of(box)
    is_coco = key == "bbox" and "category_id" in row
    return "xywhr" if len(numbers) == 5 and is_coco else "ltwh" if is_coco else str(key), numbers


def _corners(boxes: Floats, form: str, size: Size | None) -> tuple[Floats, list[str]]:
    """With what was guessed about them."""
    if not boxes.size or boxes.ndim != 2 or form in _PLAIN:
        return boxes, []
    named = f"Boxes under {form!r}" if form else "Boxes in a tuple"
    if boxes.shape[1] == 5:
        return boxes, [f"{named} were read as rotated: cx, cy, width, height, angle."]
    if form == "cxcywh":
        return from_centres(boxes), []
    if form in ("ltwh", "tlwh", "xywh"):
        guess = "The boxes' x and y were read as their top left corner. If they are the centre, name them 'cxcywh'."
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]), [guess] * (form == "xywh")
    if form in _FRACTIONS:
        order, words = (
            ([0, 1, 2, 3], "x0, y0, x1, y1") if form == "xyxyn" else ([1, 0, 3, 2], "y0, x0, y1, x1")
        )
        return boxes[:, order] * np.tile(size or (1, 1), 2), [
            f"{named} were read as {words}, in fractions of the image."
        ]
    return boxes, [f"{named} were read as x0, y0, x1, y1, in pixels."]


def _class_ids(classes: Any, labels: Mapping[int, str]) -> Any:
    if not len(classes) or not isinstance(classes[0], str):
        return classes
    ids = {name: label for label, name in reversed(list(labels.items()))}
    if unknown := [name for name in classes if name not in ids and not name.isdecimal()]:
        raise SamesightError(
            f"the class {str(unknown[0])!r:.40} is a name that has no id here. Return class ids, or give the labels."
        )
    return [ids[name] if name in ids else int(name) for name in classes]


def _mask(mask: Any) -> Any:
    if isinstance(mask, Mapping) and "x" in mask:
        return [np.column_stack([mask["x"], mask["y"]]).ravel().tolist()] if len(mask["x"]) else None
    return mask


def _points(points: Any) -> Floats:
    if isinstance(points, Mapping):
        points = np.column_stack([points[name] for name in ("x", "y", "visible") if name in points])
    return keypoints_of({"keypoints": as_array(points) if hasattr(points, "shape") else points})


def _left_out(keys: Iterable[Any]) -> list[str]:
    names = sorted(f"{key!r:.40}" for key in keys if key not in (*_NO_RESULT, *_CLASSES))
    return [f"These keys were not compared: {', '.join(names[:8])}."] if names else []
