"""Detections as a task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.files import Content
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Results
from samesight.core.task import Comparison, Histogram, Rating, Scene, Task
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.core.words import scored_classes
from samesight.tasks.detections.boxes import as_bboxes, iou
from samesight.tasks.detections.causes.matches import pair_rows, upright
from samesight.tasks.detections.causes.proposing import DetectionCauses
from samesight.tasks.detections.drawing import draw_detections, rate_detections
from samesight.tasks.detections.files import list_files
from samesight.tasks.detections.judging.units import in_common_units
from samesight.tasks.detections.judging.weighing import weigh_detections
from samesight.tasks.detections.omissions import completed
from samesight.tasks.detections.plausibility import best_score, implausibility
from samesight.tasks.detections.result import Detections, without_boxes


class DetectionTask(Task[Detections]):
    result = Detections
    unit = "detection"
    histograms: Mapping[str, Histogram] = {
        "box": Histogram("Box error", "worst edge, px"),
        "score": Histogram("Score error", "candidate \N{MINUS SIGN} reference", signed=True),
        "mask": Histogram("Mask error", "1 \N{MINUS SIGN} IoU"),
        "keypoints": Histogram("Keypoint error", "1 \N{MINUS SIGN} OKS"),
    }
    draws_on_photograph = True
    causes = DetectionCauses()

    def weigh(
        self, pairs: Mapping[ImageId, tuple[Detections, Detections]], comparison: Comparison
    ) -> Weighing:
        return weigh_detections(pairs, comparison)

    def aligned(self, reference: Results, candidate: Results) -> tuple[Results, Results]:
        return in_common_units(*completed(reference, candidate))

    def nothing(self) -> Detections:
        return Detections([], [], [])

    def implausible(self, result: Detections, image: ImageInfo | None) -> str:
        return implausibility(result, image)

    def confidence(self, result: Detections) -> float:
        return best_score(result)

    def distance(self, first: Detections, second: Detections) -> float:
        rows = pair_rows(first, second, same_class=True)
        weights = [np.nan_to_num(side.scores.clip(0, 1)) ** 2 for side in (first, second)]
        overlap = iou(upright(first)[rows[0]], upright(second)[rows[1]])
        shared = np.sum(overlap**2 * np.minimum(weights[0][rows[0]], weights[1][rows[1]]))
        total = weights[0].sum() + weights[1].sum()
        return float(1 - 2 * shared / total) if total else 0.0

    def to_arrays(self, result: Detections) -> tuple[Mapping[str, Array], Any]:
        arrays = {"scores": result.scores, "classes": result.classes}
        arrays = arrays if result.boxless else {"boxes": result.boxes} | arrays
        return arrays | ({} if result.keypoints is None else {"keypoints": result.keypoints}), result.masks

    def from_arrays(self, arrays: Mapping[str, Array], rest: Any) -> Detections:
        boxes = arrays["boxes"] if "boxes" in arrays else np.zeros((len(arrays["scores"]), 4))
        found = Detections(boxes, arrays["scores"], arrays["classes"], None, arrays.get("keypoints"))
        found = found if "boxes" in arrays else without_boxes(found)
        # They were checked when they were made, which takes longer than all the rest.
        found.masks = rest
        return found

    def files(self, results: Results, path: Path) -> dict[Path, Content]:
        return list_files(results, path)

    def describe(self, result: Detections, labels: Mapping[int, str]) -> str:
        shown = ~(result.scores < DEFAULT_MIN_SCORE)
        return scored_classes(
            labels, zip(result.classes[shown].tolist(), result.scores[shown].tolist(), strict=True)
        )

    def objects(self, result: Detections) -> list[dict[str, Any]]:
        with np.errstate(over="ignore"):
            columns = (
                result.classes.tolist(),
                as_bboxes(result.boxes).round(4).tolist(),
                result.scores.tolist(),
            )
        return [
            {"category_id": label, "bbox": box, "score": score}
            for label, box, score in zip(*columns, strict=True)
        ]

    def rate(self, scene: Scene[Detections]) -> list[Rating]:
        return rate_detections(scene)

    def draw(self, scene: Scene[Detections]) -> dict[str, Any]:
        return draw_detections(scene)
