"""Seeded detections by the half million, and ports of them whose verdicts are known."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask
from scipy.special import expit, logit

from samesight.base.arrays import Array
from samesight.benchmarks import faults
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Results
from samesight.tasks.detections.boxes import centres, from_centres, sizes
from samesight.tasks.detections.result import Detections

_CLASSES = 80
_VIEWS = 5
_TURN = np.linspace(0, 2 * np.pi, 12, endpoint=False)


def photographs(images: int, detections: int, seed: int = 0) -> Results:
    """Each object is seen several times under other classes, as in COCO results. All scores count, which is slowest."""
    random = np.random.default_rng(seed)
    objects = detections // _VIEWS
    by_image: dict[ImageId, Detections] = {}
    infos: dict[ImageId, ImageInfo] = {}
    for key in range(images):
        info = infos[key] = ImageInfo(480, 640) if key % 4 == 0 else ImageInfo(640, 480)
        sides = np.exp(random.uniform(np.log(12), np.log(300), (objects, 2)))
        middles = random.uniform(0.6 * sides, (info.width, info.height) - 0.6 * sides)
        boxes = _jittered(np.repeat(from_centres(np.hstack([middles, sides])), _VIEWS, 0), 0.03, random)
        classes = (random.integers(0, _CLASSES, (objects, 1)) + np.arange(_VIEWS)).ravel() % _CLASSES
        by_image[key] = Detections(boxes, random.uniform(0.5, 0.99, len(boxes)), classes)
    return Results(by_image=by_image, images=infos, precision="bf16")


def crowd(detections: int, side: int, box: int, seed: int = 0) -> Results:
    """One square image of objects of one class, each about `box` pixels across."""
    random = np.random.default_rng(seed)
    sides = random.uniform(0.7 * box, 1.3 * box, (detections, 2))
    boxes = from_centres(np.hstack([random.uniform(box, side - box, (detections, 2)), sides]))
    found = Detections(boxes, random.uniform(0.5, 0.99, detections), np.zeros(detections))
    return Results(by_image={0: found}, images={0: ImageInfo(side, side)}, precision="bf16")


def _jittered(boxes: Array, share: float, random: np.random.Generator) -> Array:
    return np.asarray(boxes + random.normal(0, share, boxes.shape) * np.tile(sizes(boxes), 2))


def noisy(level: float, seed: int = 1) -> faults.Change:
    """level: 1 is about what bf16 adds to a real detector."""

    def apply(results: Results) -> Results:
        random = np.random.default_rng(seed)

        def change(found: Detections) -> Detections:
            scores = expit(logit(found.scores) + random.normal(0, 0.04 * level, len(found)))
            return faults.edited(found, boxes=_jittered(found.boxes, 0.001 * level, random), scores=scores)

        return faults.each_image(change)(results)

    return apply


def with_masks(results: Results) -> Results:
    """An oval in each box."""
    by_image = {}
    for key, found in results.by_image.items():
        assert isinstance(found, Detections)
        circle = np.column_stack([np.cos(_TURN), np.sin(_TURN)]) / 2
        outlines = centres(found.boxes)[:, None] + circle * sizes(found.boxes)[:, None]
        info = results.images[key]
        masks: Any = coco_mask.frPyObjects(outlines.reshape(len(found), -1).tolist(), info.height, info.width)
        by_image[key] = faults.edited(found, masks=masks)
    return replace(results, by_image=by_image)


class Port(NamedTuple):
    change: Callable[[Results], Results]
    """What it does on top of bf16's noise."""
    verdict: str = "different"
    cause: str | None = None
    """The one that must be named first, if any may be."""


PORTS = {
    "sound": Port(lambda results: results, "same"),
    "shifted": Port(faults.boxes(lambda x: x + 0.5), cause="box_shift"),
    "corners for sizes": Port(
        faults.boxes(lambda x: np.hstack([x[:, :2], x[:, :2] + x[:, 2:]])), cause="box_format"
    ),
    "class ids off by one": Port(faults.IN_DETECTIONS["class ids off by one"], cause="class_offset"),
    "higher threshold": Port(
        faults.each_image(lambda found: faults.taken(found, found.scores >= 0.7)), cause="score_threshold"
    ),
    "shifted in portraits": Port(faults.in_portraits(faults.boxes(lambda x: x + 20)), cause="image_subset"),
    "no known cause": Port(noisy(60, seed=2)),
}
