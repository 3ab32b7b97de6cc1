"""COCO's figures, from pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.accuracy import Figures
from samesight.tasks.detections.masks import Mask, Rle, as_rle

MOST_DETECTIONS = 100
"""COCO takes this many of each category in an image."""


class Table(NamedTuple):
    """Detections or annotated objects of all images, a row for each."""

    image: Indices
    category: Indices
    bboxes: Floats
    scores: Floats
    areas: Floats
    crowds: Array
    masks: Array


def evaluate(truth: Table, found: Table, shapes: Sequence[tuple[int, int]] | None) -> Figures:
    """Of boxes, or given each image's height and width, of masks.

    COCO's AP is a mean over categories. They go through pycocotools one at a time, since it takes kilobytes
    for each detection.
    """
    curves = []
    for category in np.unique(truth.category).tolist():
        objects, detections = (_rows(table, category, shapes) for table in (truth, found))
        if shapes:
            for row in detections:
                row["area"] = float(coco_mask.area(row["segmentation"]))
        curves.append(_precision(objects, detections, "segm" if shapes else "bbox"))
    # By category, IoU from 0.5 to 0.95, recall and size. -1 stands for no object.
    precision = np.array(curves)
    parts = {
        "ap": precision[..., 0],
        "ap50": precision[:, 0, :, 0],
        "ap75": precision[:, 5, :, 0],
        "small": precision[..., 1],
        "medium": precision[..., 2],
        "large": precision[..., 3],
    }
    return {name: float(part[part >= 0].mean()) if part.max() >= 0 else None for name, part in parts.items()}


def _rows(table: Table, category: int, shapes: Sequence[tuple[int, int]] | None) -> list[dict[str, Any]]:
    own = (column[table.category == category].tolist() for column in table)
    # pycocotools takes the id 0 for "unmatched".
    return [
        {
            "id": number,
            "image_id": image,
            "category_id": 1,
            "bbox": bbox,
            "score": score,
            "area": area,
            "iscrowd": crowd,
            "segmentation": _encoded(mask, *shapes[image]) if shapes else None,
        }
        for number, (image, _, bbox, score, area, crowd, mask) in enumerate(zip(*own, strict=True), 1)
    ]


def _encoded(mask: Mask | None, height: int, width: int) -> Rle:
    return as_rle(mask or [], height, width)


def _precision(objects: list[dict[str, Any]], detections: list[dict[str, Any]], kind: str) -> Floats:
    # It wants a size for each image, which it does not use for masks that are encoded.
    images = [{"id": n, "height": 0, "width": 0} for n in {row["image_id"] for row in objects + detections}]
    with redirect_stdout(io.StringIO()):
        sides = COCO(), COCO()
        for side, rows in zip(sides, (objects, detections), strict=True):
            side.dataset = {"images": images, "categories": [{"id": 1}], "annotations": rows}
            side.createIndex()
        evaluation = COCOeval(*sides, kind)
        evaluation.params.maxDets = [MOST_DETECTIONS]
        evaluation.evaluate()
        evaluation.accumulate()
    return np.asarray(evaluation.eval["precision"][:, :, 0, :, 0])
