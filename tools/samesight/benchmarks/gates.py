"""The checks that people use today, as peers of the verdict. Each says whether a candidate passes."""

import contextlib
import io
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from samesight.base.arrays import Array
from samesight.core.results import Result, Results
from samesight.core.task import task_of
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.coco import to_coco
from samesight.tasks.detections.result import Detections

# What people loosen it to for half precision.
_TOLERANCE = 0.01
_MOST_LOST_AP = 0.01
_MOST_CLASSES = 100


def allclose(reference: Results, candidate: Results) -> bool:
    for key, result in reference.by_image.items():
        for first, second in zip(_sorted(result), _sorted(candidate.by_image[key]), strict=True):
            if first.shape != second.shape or not np.allclose(second, first, _TOLERANCE, _TOLERANCE):
                return False
    return True


def _sorted(result: Result) -> list[Array]:
    if isinstance(result, Detections):
        rows = np.argsort(-result.scores, kind="stable")[: np.sum(result.scores >= DEFAULT_MIN_SCORE)]
        return [result.boxes[rows], result.scores[rows], np.eye(_MOST_CLASSES)[result.classes[rows]]]
    if isinstance(result, Classes):
        return [result.probabilities]
    return list(task_of(result.kind).to_arrays(result)[0].values())


class MapGate:
    """Passes a candidate whose box AP is within 1% of the reference's. Unlike the others, it needs labels."""

    def __init__(self, annotations: Path, *, contiguous: bool) -> None:
        """contiguous: whether the model's classes are 0 to 79, and not COCO's own ids."""
        with contextlib.redirect_stdout(io.StringIO()):
            self._truth = COCO(annotations)
        self._ids = dict(enumerate(sorted(self._truth.cats))) if contiguous else None

    def __call__(self, reference: Results, candidate: Results) -> bool:
        return self._ap(candidate) >= (1 - _MOST_LOST_AP) * self._ap(reference)

    def _ap(self, results: Results) -> float:
        rows = [
            {key: row[key] for key in ("image_id", "bbox", "score")}
            | {"category_id": self._ids.get(row["category_id"], 0) if self._ids else row["category_id"]}
            for row in to_coco(results.by_image)
        ]
        if not rows:
            return 0.0
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(self._truth, self._truth.loadRes(rows), "bbox")
            settings = evaluation.params
            settings.imgIds = list(results.by_image)
            settings.areaRng, settings.areaRngLbl, settings.maxDets = settings.areaRng[:1], ["all"], [100]
            evaluation.evaluate()
            evaluation.accumulate()
        precision = evaluation.eval["precision"]
        return float(precision[precision >= 0].mean())
