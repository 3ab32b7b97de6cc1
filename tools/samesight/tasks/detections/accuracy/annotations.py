"""A COCO annotations file, read and checked before any model runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.base.collector import collector_paused
from samesight.base.errors import SamesightError, explained
from samesight.base.files import StrPath, parse_json, read_bytes
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.core.ids import ImageId, image_ids
from samesight.core.results import ImageInfo
from samesight.tasks.detections.boxes import are_rotated, sizes
from samesight.tasks.detections.coco import from_coco, rows_by_image
from samesight.tasks.detections.result import Detections


class Annotated(NamedTuple):
    """One image's objects."""

    objects: Detections
    areas: Floats
    crowds: Array
    file_name: str | None
    info: ImageInfo | None


@dataclass(frozen=True)
class Annotations:
    name: str
    images: Mapping[ImageId, Annotated]
    categories: Mapping[int, str]
    """A category may have no name."""


@collector_paused()
def read_annotations(path: StrPath) -> Annotations:
    document = parse_json(read_bytes(Path(path), MAX_RESULTS_BYTES), Path(path))
    if not (isinstance(document, dict) and document.get("images") and document.get("annotations")):
        raise SamesightError(
            f"{path} lacks `images` or `annotations`. Name a COCO annotations file, such as instances_val2017.json."
        )
    truth = from_coco(document, str(path))
    images, rows = document["images"], document["annotations"]
    keys = image_ids([image["id"] for image in images] + [row["image_id"] for row in rows])
    listed = dict(zip(keys, images, strict=False))
    if len(listed) < len(images):
        raise SamesightError(f"{path} has two images with one id. Number them again.")
    with explained(f"{path} has a wrong `area`, `iscrowd` or category id", "Correct it."):
        areas, crowds = (_column(rows, key) for key in ("area", "iscrowd"))
        declared = [int(float(category["id"])) for category in document.get("categories") or ()]
        if (np.isinf(areas) | (areas < 0)).any():
            raise ValueError("an area is negative or infinite, so pycocotools would leave its object out")
    annotated = {}
    for key, own in rows_by_image(keys, len(images)).items():
        objects = truth.by_image[key]
        assert isinstance(objects, Detections)
        if key not in listed:
            continue
        if are_rotated(objects.boxes) or not np.isfinite(objects.boxes).all():
            raise SamesightError(f"{path}, image {key}: COCO AP needs a `bbox` of x, y, width and height.")
        file_name = listed[key].get("file_name")
        annotated[key] = Annotated(
            objects,
            np.where(np.isnan(areas[own]), sizes(objects.boxes).prod(axis=1), areas[own]),
            crowds[own] > 0,
            str(file_name) if file_name else None,
            truth.images.get(key),
        )
    used = {label for image in annotated.values() for label in image.objects.classes.tolist()}
    categories = {label: truth.labels.get(label, "") for label in sorted({*declared, *used})}
    return Annotations(str(path), annotated, categories)


def _column(rows: list[Any], key: str) -> Floats:
    """NaN where a row lacks it."""
    return np.array([row.get(key) for row in rows], np.float64).reshape(len(rows))
