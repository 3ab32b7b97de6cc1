"""Measures of how near two detectors' results are."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from samesight import Detections, Results
from samesight.plugin.testing import masks, to_coco

_NOTHING = Detections([], [], [], [])


def _sides(reference: Results, candidate: Results) -> Iterator[tuple[Detections, Detections]]:
    for key, found in candidate.by_image.items():
        expected = reference.by_image.get(key, _NOTHING)
        assert isinstance(expected, Detections) and isinstance(found, Detections)
        yield expected, found


def exact_share(reference: Results, candidate: Results, least_score: float = 0.5) -> tuple[int, int]:
    """How many detections from that score have a match on the other side, and how many there are on both.

    A match has the same class, and is within 0.1 px, 0.002 in score and a mask IoU of 0.98, or has an empty mask for
    an empty one. Its keypoints, which move in whole pixels of the resized image, are within 1 px.
    """
    matched = total = 0
    for first, second in _sides(reference, candidate):
        near = (
            (np.abs(first.boxes[:, None] - second.boxes).max(2) <= 0.1)
            & (np.abs(first.scores[:, None] - second.scores) <= 0.002)
            & (first.classes[:, None] == second.classes)
        )
        if first.keypoints is not None and second.keypoints is not None and near.size:
            near &= np.abs(first.keypoints[:, None] - second.keypoints)[..., :2].max((2, 3)) <= 1
        if (first.masks or second.masks) and near.size:
            # pycocotools gives two empty masks an IoU of 0.
            both_empty = (coco_mask.area(first.masks)[:, None] == 0) & (coco_mask.area(second.masks) == 0)
            near &= both_empty | (coco_mask.iou(first.masks, second.masks, [0] * len(second)) >= 0.98)
        rows, columns = linear_sum_assignment(near, maximize=True)
        paired = near[rows, columns]
        for side, places in ((first, rows), (second, columns)):
            matched += int((side.scores[places[paired]] >= least_score).sum())
            total += int((side.scores >= least_score).sum())
    return matched, total


def confident_images(reference: Results, candidate: Results) -> tuple[int, int]:
    """In how many images the detections from a score of 0.8 agree, and how many images there are.

    They agree in count and classes, with boxes within 5 px + 10%, scores within 0.1, and under 1% of each mask's
    pixels differing.
    """
    return sum(_agree(*sides) for sides in _sides(reference, candidate)), len(candidate.by_image)


def _agree(first: Detections, second: Detections) -> bool:
    rows, columns = (np.flatnonzero(side.scores >= 0.8) for side in (first, second))
    if len(rows) != len(columns):
        return False
    distances = np.abs(first.boxes[rows, None] - second.boxes[columns]).sum(2)
    columns = columns[linear_sum_assignment(distances)[1]]
    return (
        np.array_equal(first.classes[rows], second.classes[columns])
        and np.allclose(second.boxes[columns], first.boxes[rows], rtol=0.1, atol=5)
        and np.allclose(second.scores[columns], first.scores[rows], rtol=0, atol=0.1)
        and all(
            _differing(first, int(row), second, int(column)) < 0.01
            for row, column in zip(rows, columns, strict=True)
        )
    )


def _differing(first: Detections, row: int, second: Detections, column: int) -> float:
    assert first.masks and second.masks
    one, other = first.masks[row], second.masks[column]
    assert isinstance(one, dict) and isinstance(other, dict)
    return float((masks.decode(one) != masks.decode(other)).mean())


def box_and_mask_ap(results: Results, annotations: Path) -> tuple[float, float]:
    """For a model whose classes are COCO's, counted from 0."""
    found = []
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        ids = sorted(truth.cats)
        rows = [row | {"category_id": ids[row["category_id"]]} for row in to_coco(results.by_image)]
        for kind in ("bbox", "segm"):
            evaluation = COCOeval(truth, truth.loadRes([dict(row) for row in rows]), kind)
            evaluation.params.imgIds = list(results.by_image)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            found.append(float(evaluation.stats[0]))
    return found[0], found[1]
