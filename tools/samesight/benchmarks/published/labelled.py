"""Labelled photographs, in two halves, and a model's true figure on them."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from samesight.base.arrays import Array
from samesight.benchmarks.published.average_precision import average_precision
from samesight.core.ids import ImageId, image_id
from samesight.core.results import Results

Metric = Callable[[Array], float]
"""From how often each image counts, in the set's order."""
# As in the Visual Wake Words data set.
_LEAST_PERSON = 0.005
# COCO's classes, from 0, in the order of Pascal VOC's.
_VOC = (4, 1, 14, 8, 39, 5, 2, 15, 56, 19, 60, 16, 17, 3, 0, 58, 18, 57, 6, 62)


class Labelled(NamedTuple):
    paths: Mapping[ImageId, Path]
    calibration: Sequence[Path]
    """Of the other half."""
    metric: Callable[[Results], Metric]
    boxes: tuple[Mapping[ImageId, Any], Mapping[int, int]] | None = None
    """Where the metric is their AP: the images with their objects, and the label of each of the model's classes."""


def _coco(parts: Sequence[tuple[Path, Path]]) -> dict[ImageId, dict[str, Any]]:
    """Each image's path, size and objects, with the classes numbered from 0."""
    images: dict[ImageId, dict[str, Any]] = {}
    for folder, annotations in parts:
        document = json.loads(annotations.read_text())
        places = {label: place for place, label in enumerate(sorted(x["id"] for x in document["categories"]))}
        for image in document["images"]:
            own = [x for x in document["annotations"] if x["image_id"] == image["id"]]
            objects = [each | {"label": places[each["category_id"]]} for each in own]
            images[image["id"]] = image | {"path": folder / image["file_name"], "objects": objects}
    return dict(sorted(images.items()))


def _coco_halves(public_data: Path, more: Path) -> list[dict[ImageId, dict[str, Any]]]:
    def split(name: str, part: str) -> tuple[Path, Path]:
        return more / name / part, more / name / f"annotations/instances_{part}.json"

    tuned = _coco(
        [(public_data / "zoo/photos", public_data / "zoo/photos.json"), split("COCO-MINI", "train2017")]
    )
    aside = _coco(
        [
            (public_data / "data/coco", public_data / "data/coco_instances.json"),
            split("COCO-MINI", "val2017"),
            *(split("COCO_Tiny", part) for part in ("train2017", "val2017")),
        ]
    )
    return [tuned, {key: image for key, image in aside.items() if key not in tuned}]


def _top_1(truth: Mapping[ImageId, int], results: Results) -> Metric:
    answers: Any = results.by_image
    right = [answers[key].probabilities.argmax() == label for key, label in truth.items()]
    return lambda counts: float(np.average(right, weights=counts))


def _mean_iou(images: Mapping[ImageId, Any], results: Results) -> Metric:
    tables, classes = [], len(_VOC) + 1
    for key, image in images.items():
        truth = np.zeros((image["height"], image["width"]), int)
        for each in sorted(image["objects"], key=lambda each: -each["area"]):
            if each["label"] in _VOC:
                runs = coco_mask.frPyObjects(each["segmentation"], *truth.shape)
                inside = coco_mask.decode(runs if each["iscrowd"] else coco_mask.merge(runs))
                truth[inside > 0] = _VOC.index(each["label"]) + 1
        found = results.by_image[key].classes  # type: ignore[attr-defined]
        tables.append(np.bincount((truth * classes + found).ravel(), minlength=classes**2))

    def metric(counts: Array) -> float:
        table = (counts @ np.array(tables)).reshape(classes, classes)
        union = table.sum(axis=0) + table.sum(axis=1) - table.diagonal()
        return float(np.mean((table.diagonal() / np.maximum(union, 1))[table.any(axis=1)]))

    return metric


def labelled(labels: str, held_out: bool, public_data: Path, more: Path) -> Labelled:
    """labels: "coco", "masks", "voc", "person" or "imagenet".

    "coco-91" has COCO's own ids, and "coco-90" those less one.
    """
    if labels == "imagenet":
        files = sorted((more / "imagenet-sample-images").glob("*.JPEG"))
        own = {image_id(path.name): (label, path) for label, path in list(enumerate(files))[held_out::2]}
        truth = {key: label for key, (label, _) in own.items()}
        paths = {key: path for key, (_, path) in own.items()}
        return Labelled(paths, files[not held_out :: 30], partial(_top_1, truth))
    halves = _coco_halves(public_data, more)
    images, others = halves[held_out], halves[not held_out]
    metric: Callable[[Results], Metric]
    boxes = None
    if labels in ("voc", "masks"):
        images = {key: x for key, x in images.items() if all("segmentation" in each for each in x["objects"])}
        metric = (
            partial(_mean_iou, images)
            if labels == "voc"
            else partial(average_precision, images, {}, of="segm")
        )
    elif labels == "person":
        truth = {
            key: any(
                x["label"] == 0 and x["area"] > _LEAST_PERSON * i["width"] * i["height"] for x in i["objects"]
            )
            for key, i in images.items()
        }
        metric = partial(_top_1, truth)
    else:
        ids = sorted(
            x["id"] for x in json.loads((public_data / "data/coco_instances.json").read_text())["categories"]
        )
        first = {"coco-91": 0, "coco-90": 1}.get(labels)
        places = {} if first is None else {label - first: place for place, label in enumerate(ids)}
        metric, boxes = partial(average_precision, images, places), (images, places)
    paths = {key: image["path"] for key, image in images.items()}
    return Labelled(paths, [image["path"] for image in others.values()][::5], metric, boxes)
