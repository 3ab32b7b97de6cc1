"""COCO's AP of any resampling of the images, from one matching by pycocotools."""

import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from samesight.base.arrays import Array
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.tasks.detections.coco import to_coco

_RECALLS = np.linspace(0, 1, 101)


def _matches(
    images: Mapping[ImageId, Any], places: Mapping[int, int], results: Results, of: str
) -> list[dict[str, Any]]:
    numbers = {key: number for number, key in enumerate(images)}
    objects = [
        each | {"image_id": numbers[key], "category_id": each["label"]}
        for key, image in images.items()
        for each in image["objects"]
    ]
    found = [
        row
        | {
            "image_id": numbers[row["image_id"]],
            "category_id": places.get(row["category_id"], -1) if places else row["category_id"],
            "area": row["bbox"][2] * row["bbox"][3],
        }
        for row in to_coco({key: results.by_image[key] for key in images})
    ]
    sides = COCO(), COCO()
    with redirect_stdout(io.StringIO()):
        for side, rows in zip(sides, (objects, found), strict=True):
            side.dataset = {
                "images": [image | {"id": numbers[key]} for key, image in images.items()],
                "categories": [{"id": label} for label in {each["label"] for each in objects}],
                "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
            }
            side.createIndex()
        evaluation = COCOeval(*sides, of)
        evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [100]
        evaluation.evaluate()
    return list(filter(None, evaluation.evalImgs))


def hits_of(images: Mapping[ImageId, Any], places: Mapping[int, int], results: Results) -> Array:
    """(10, detections): whether each box is on an object, at each threshold of IoU."""
    found: Any = results.by_image
    hits = np.zeros((10, sum(len(found[key]) for key in images)), bool)
    for match in _matches(images, places, results, "bbox"):
        hits[:, np.array(match["dtIds"], int) - 1] = (match["dtMatches"] > 0) & (match["dtIgnore"] == 0)
    return hits


def average_precision(
    images: Mapping[ImageId, Any], places: Mapping[int, int], results: Results, of: str = "bbox"
) -> Callable[[Array], float]:
    """places: the label of each of the model's classes, if they are not the same. of: "bbox" or "segm"."""
    by_class: dict[int, list[dict[str, Any]]] = {}
    for match in _matches(images, places, results, of):
        by_class.setdefault(match["category_id"], []).append(match)
    classes = []
    for own in by_class.values():
        order = np.argsort(-np.concatenate([match["dtScores"] for match in own]), kind="stable")
        image = np.repeat([match["image_id"] for match in own], [len(match["dtScores"]) for match in own])
        hits, ignored = (
            np.hstack([match[key] for match in own])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
        )
        wanted = np.bincount(
            [x["image_id"] for x in own], [np.sum(x["gtIgnore"] == 0) for x in own], len(images)
        )
        classes.append((image[order], hits & ~ignored, ~ignored, wanted))

    def metric(counts: Array) -> float:
        figures = []
        for image, hits, counted, wanted in classes:
            if total := wanted @ counts:
                right, listed = ((rows * counts[image]).cumsum(axis=1) for rows in (hits, counted))
                precision = np.pad(right / np.maximum(listed, 1), ((0, 0), (0, 1)))
                envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
                reached = np.array([np.searchsorted(row, _RECALLS) for row in right / total])
                figures.append(np.take_along_axis(envelope, reached, 1).mean())
        return float(np.mean(figures))

    return metric
