"""Segmentation maps as a task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.limits import MAX_PIXELS
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.task import Comparison, Histogram, Scene, Task
from samesight.core.words import scored_classes
from samesight.tasks.segmentation.causes import MapCauses
from samesight.tasks.segmentation.drawing import draw_maps, shares
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import run_starts
from samesight.tasks.segmentation.weighing import weigh_maps


class SegmentationTask(Task[SegmentationMap]):
    result = SegmentationMap
    verb = "segmented"
    histograms: Mapping[str, Histogram] = {"pixels": Histogram("Changed pixels", "share of the image")}
    draws_on_photograph = True
    causes = MapCauses()

    def weigh(
        self, pairs: Mapping[ImageId, tuple[SegmentationMap, SegmentationMap]], comparison: Comparison
    ) -> Weighing:
        return weigh_maps(pairs, comparison)

    def distance(self, first: SegmentationMap, second: SegmentationMap) -> float:
        alike = first.classes.shape == second.classes.shape
        return np.count_nonzero(first.classes != second.classes) / first.classes.size if alike else 1.0

    def to_arrays(self, result: SegmentationMap) -> tuple[Mapping[str, Array], Any]:
        return {"classes": result.classes}, [result.near_ties, result.grid]

    def from_arrays(self, arrays: Mapping[str, Array], rest: Any) -> SegmentationMap:
        return SegmentationMap(arrays["classes"], *rest)

    def to_json(self, result: SegmentationMap) -> Any:
        pixels = result.classes.ravel()
        starts = run_starts(pixels)
        return {
            "shape": result.classes.shape,
            "classes": pixels[starts].tolist(),
            "lengths": np.diff(starts, append=pixels.size).tolist(),
            "near_ties": result.near_ties,
        } | ({"grid": result.grid} if result.grid else {})

    def from_json(self, stored: Any) -> SegmentationMap:
        if len(stored["lengths"]) != len(stored["classes"]):
            raise ValueError("a map needs a length for each run")
        if sum(stored["lengths"]) > MAX_PIXELS:
            raise ValueError(f"a map is over the limit of {MAX_PIXELS:,} pixels")
        runs = SegmentationMap([stored["classes"]]).classes[0]
        return SegmentationMap(
            np.repeat(runs, stored["lengths"]).reshape(stored["shape"]),
            stored.get("near_ties"),
            stored.get("grid"),
        )

    def describe(self, result: SegmentationMap, labels: Mapping[int, str]) -> str:
        return scored_classes(labels, shares(result.classes).items())

    def draw(self, scene: Scene[SegmentationMap]) -> dict[str, Any]:
        return draw_maps(scene)
