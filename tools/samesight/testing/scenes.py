"""A make-believe detector on seeded scenes: several noisy candidates for each object, then NMS and a top-k cut."""

import numpy as np

from samesight.core.results import ImageInfo, Results
from samesight.tasks.detections.result import Detections

_CANDIDATES = 4
_CLASSES = 6


def overlap(one, other) -> float:
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    shared = max(width, 0) * max(height, 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other))
    return shared / (areas - shared) if shared else 0.0


def _nms(boxes, scores, classes, threshold):
    kept = []
    for row in np.argsort(-scores):
        if all(classes[row] != classes[k] or overlap(boxes[row], boxes[k]) <= threshold for k in kept):
            kept.append(row)
    return kept


def _wedge(box, image):
    """A mask that no flip leaves as it was."""
    ys, xs = np.ogrid[: image.height, : image.width]
    across, down = (xs + 0.5 - box[0]) / (box[2] - box[0]), (ys + 0.5 - box[1]) / (box[3] - box[1])
    return (across >= 0) & (down <= 1) & (across <= down)


def detect(seed=0, *, noise=0.0, images=20, objects=8, nms=0.5, top_k=100, with_masks=False) -> Results:
    """noise: 1 is as much as bf16 adds to a real detector. Each seed is one set of scenes."""
    scene, rounding = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    by_image, infos = {}, {}
    for key in range(images):
        image = infos[key] = ImageInfo(240, 320) if key % 4 == 0 else ImageInfo(320, 240)
        sizes = np.repeat(scene.uniform(16, 90, (objects, 2)), _CANDIDATES, 0)
        centres = np.repeat(scene.uniform(60, 180, (objects, 2)), _CANDIDATES, 0)
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
        boxes += scene.normal(0, 0.06, boxes.shape) * np.tile(sizes, 2)
        logits = np.repeat(scene.normal(1, 2, objects), _CANDIDATES) + scene.normal(0, 0.5, len(boxes))
        classes = np.repeat(scene.integers(0, _CLASSES, objects), _CANDIDATES)
        boxes += noise * 0.001 * rounding.standard_t(4, boxes.shape) * np.tile(sizes, 2)
        scores = 1 / (1 + np.exp(-logits - noise * 0.05 * rounding.standard_t(4, len(logits))))
        kept = [row for row in _nms(boxes, scores, classes, nms) if scores[row] >= 0.05][:top_k]
        masks = [_wedge(box, image) for box in boxes[kept]] if with_masks else None
        by_image[key] = Detections(boxes[kept], scores[kept], classes[kept], masks)
    return Results(by_image=by_image, images=infos)
