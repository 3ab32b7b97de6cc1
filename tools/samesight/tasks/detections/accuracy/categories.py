"""From a model's classes to the annotations' categories."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from samesight.core.class_ids import COCO_CATEGORY_IDS
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.result import Detections

# Darknet's label files, and the models trained with them, spell these as Pascal VOC does.
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
_WITNESSES_AN_IMAGE = 100
_ON_THE_OBJECT = 0.5


class ClassMatch(NamedTuple):
    by: str
    ids: Mapping[int, int]
    """From a class to its category."""


def match_classes(
    labels: Mapping[int, str], categories: Mapping[int, str], images: Iterable[tuple[Detections, Detections]]
) -> ClassMatch:
    """By name where most names are shared. Else by the usual numbering that best fits where the objects are.

    images: the reference's detections and the annotated objects.
    """
    ids = {_plain(name): category for category, name in categories.items() if _plain(name)}
    named = {label: ids[_plain(name)] for label, name in labels.items() if _plain(name) in ids}
    if 2 * len(set(named.values())) > min(len(labels), len(categories)):
        return ClassMatch("name", named)
    seen = Counter(pair for found, objects in images for pair in _coinciding(found, objects))
    return max(
        _numberings(sorted(categories)),
        key=lambda match: sum(seen[pair] for pair in match.ids.items()),
    )


def _plain(name: str) -> str:
    letters = "".join(filter(str.isalnum, name.casefold()))
    return _SYNONYMS.get(letters, letters)


def _numberings(categories: list[int]) -> Iterator[ClassMatch]:
    """The plainest first, which wins a tie."""
    yield ClassMatch("id", {category: category for category in categories})
    yield ClassMatch("id plus 1", {category - 1: category for category in categories})
    for start in (0, 1):
        yield ClassMatch(f"place among the categories, from {start}", dict(enumerate(categories, start)))
        if set(categories) < set(COCO_CATEGORY_IDS):
            known = {n: coco for n, coco in enumerate(COCO_CATEGORY_IDS, start) if coco in categories}
            yield ClassMatch(f"place among COCO's 80, from {start}", known)
    yield ClassMatch("id less 1", {category + 1: category for category in categories})


def _coinciding(found: Detections, objects: Detections) -> Iterator[tuple[int, int]]:
    """The class of the best detection on each object, with the object's category."""
    best = np.argsort(-found.scores)[:_WITNESSES_AN_IMAGE]
    on_it = iou(found.boxes[best, None], objects.boxes) >= _ON_THE_OBJECT
    for column in np.flatnonzero(on_it.any(axis=0)).tolist():
        yield int(found.classes[best[on_it[:, column].argmax()]]), int(objects.classes[column])
