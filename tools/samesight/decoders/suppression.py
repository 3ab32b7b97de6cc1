"""From a head's score for each anchor and class to detections."""

from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Indices
from samesight.decoders.scores import best_first, check_label_count
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.result import Detections

_MOST_BEFORE_NMS = 30_000
_BLOCK = 128
USUAL_NMS_IOU, YOLO_NMS_IOU = 0.45, 0.7


class Proposals(NamedTuple):
    """The anchors that score enough, best first."""

    rows: Indices
    scores: Array
    classes: Indices

    def take(self, kept: Indices) -> "Proposals":
        return Proposals(self.rows[kept], self.scores[kept], self.classes[kept])


def best_classes(class_scores: Array, settings: Settings) -> Proposals:
    """class_scores: (anchors, classes). An anchor is proposed for its best class alone."""
    check_label_count(class_scores.shape[1], settings.labels)
    scores = class_scores.max(axis=1)
    rows = best_first(scores, _MOST_BEFORE_NMS)
    return Proposals(rows, scores[rows], class_scores[rows].argmax(axis=1))


def every_class(class_scores: Array) -> Proposals:
    best = best_first(class_scores.ravel(), _MOST_BEFORE_NMS)
    rows, classes = np.divmod(best, class_scores.shape[1])
    return Proposals(rows, class_scores[rows, classes], classes)


def survivors(proposals: Proposals, boxes: Array, settings: Settings, usual_overlap: float) -> Indices:
    return nms(boxes, proposals.classes, settings.nms_iou or usual_overlap, settings.max_detections)


def suppressed(
    proposals: Proposals,
    boxes: Array,
    placement: Placement,
    settings: Settings,
    usual_overlap: float,
    *,
    points: Array | None = None,
    clip: bool = False,
) -> Detections:
    """boxes, points: the proposals' corners (N, 4) and keypoints (N, K, 2 or 3), in the input's pixels."""
    kept = survivors(proposals, boxes, settings, usual_overlap)
    return Detections(
        placement.boxes_to_image(boxes[kept].astype(np.float64), clip),
        proposals.scores[kept],
        proposals.classes[kept],
        keypoints=None if points is None else placement.points_to_image(points[kept], clip),
    )


def nms(boxes: Array, classes: Array, threshold: float, most: int) -> Indices:
    """Greedy suppression within each class, of boxes that come best first."""

    def clashes(first: Indices, second: Indices) -> Array:
        clash: Array = classes[first, None] == classes[second]
        own, rival = clash.nonzero()
        if len(own):
            clash[own, rival] = iou(boxes[first[own]], boxes[second[rival]]) > threshold
        return clash

    kept = np.empty(0, np.int64)
    for start in range(0, len(boxes), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        block = block[~clashes(kept, block).any(axis=0)]
        alive, later = np.ones(len(block), bool), np.triu(clashes(block, block), 1)
        for row in np.flatnonzero(later.any(axis=1)):
            if alive[row]:
                alive[later[row]] = False
        kept = np.append(kept, block[alive])
        if len(kept) >= most:
            break
    return kept[:most]
