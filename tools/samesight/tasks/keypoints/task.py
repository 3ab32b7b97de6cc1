"""Keypoints as a task."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.findings import Weighing
from samesight.core.fixes import CANDIDATE, Case, Causes, Fix, Pairs, on_side
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Result, Results
from samesight.core.task import Comparison, Histogram, Rating, Scene, Task
from samesight.tasks.detections.causes.keypoint_fits import Remedy, remedies
from samesight.tasks.detections.pose.points import SURE, are_finite, are_placed, dissimilarity, shapes
from samesight.tasks.detections.result import Detections
from samesight.tasks.keypoints.result import Keypoints
from samesight.tasks.keypoints.weighing import weigh_keypoints

# A limb may leave the image by this part of its size, and still be placed with confidence.
_MARGIN = 0.25


class KeypointCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        objects = {key: (first.points[None], second.points[None]) for key, (first, second) in pairs.items()}
        yield [_fix(remedy) for remedy in remedies(objects, case.sizes)]


def _fix(remedy: Remedy) -> Fix:
    change = on_side(CANDIDATE, lambda key, result: Keypoints(remedy.apply(key, result.points[None])[0]))
    return Fix(remedy.id, remedy.text, change, remedy.details, remedy.tight)


class KeypointTask(Task[Keypoints]):
    result = Keypoints
    histograms: Mapping[str, Histogram] = {
        "keypoints": Histogram("Keypoint error", "1 \N{MINUS SIGN} OKS"),
        "keypoint_move": Histogram("Keypoint move", "worst point, px"),
    }
    draws_on_photograph = True
    causes = KeypointCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[Keypoints, Keypoints]], comparison: Comparison) -> Weighing:
        return weigh_keypoints(pairs, comparison)

    def aligned(self, reference: Results, candidate: Results) -> tuple[Results, Results]:
        """A port may write its one object as a COCO row."""
        if candidate.kind != Detections.kind:
            return reference, candidate
        by_image = {key: _only_object(key, found) for key, found in candidate.by_image.items()}
        return reference, replace(candidate, by_image=by_image)

    def implausible(self, result: Keypoints, image: ImageInfo | None) -> str:
        sure = result.points[are_placed(result.points) & (result.points[:, 2] >= SURE), :2]
        if image is None or not len(sure):
            return ""
        fractions = sure / (image.width, image.height)
        if np.mean((np.abs(fractions - 0.5) > 0.5 + _MARGIN).any(axis=1)) > 0.5:
            return "confident keypoints that lie outside the image"
        return (
            "confident keypoints that all lie at one place"
            if len(sure) > 2 and np.ptp(sure, axis=0).max() < np.abs(sure).max() / 1000
            else ""
        )

    def confidence(self, result: Keypoints) -> float | None:
        scores = np.where(are_finite(result.points), result.points[:, 2], 0)
        return None if (scores == 1).all() else float(scores.clip(0, 1).mean())

    def distance(self, first: Keypoints, second: Keypoints) -> float:
        """A side that gives no scores is taken to have the other's."""
        sides = [first.points.copy(), second.points.copy()]
        for own, other in (sides, sides[::-1]) if len(sides[0]) == len(sides[1]) else ():
            if np.isin(own[:, 2], (1, 2)).all():
                own[:, 2] = other[:, 2]
        return float(dissimilarity(sides[0][None], sides[1][None])[0])

    def to_arrays(self, result: Keypoints) -> tuple[Mapping[str, Array], Any]:
        return {"points": result.points}, {}

    def to_json(self, result: Keypoints) -> Any:
        return [[float(f"{value:.9g}") for value in point] for point in result.points]

    def from_json(self, stored: Any) -> Keypoints:
        return Keypoints(stored)

    def describe(self, result: Keypoints, labels: Mapping[int, str]) -> str:
        sure = np.count_nonzero(result.points[:, 2] >= SURE)
        return f"{sure} of {len(result.points)} keypoints, which score {result.points[:, 2].mean():.2f} on average"

    def rate(self, scene: Scene[Keypoints]) -> list[Rating]:
        return self.rate_by_confidence(scene)

    def draw(self, scene: Scene[Keypoints]) -> dict[str, Any]:
        for entry in scene.entries:
            entry.update(
                zip(scene.results, shapes([own.points for own in scene.results.values()]), strict=True)
            )
        return {}


def _only_object(key: ImageId, found: Result) -> Result:
    if not isinstance(found, Detections) or found.keypoints is None or not found.keypoints.size:
        return found
    if len(found) > 1:
        raise SamesightError(
            f"image {key} has {len(found)} rows with keypoints, and the other side one object. Keep the best row."
        )
    return Keypoints(found.keypoints[0])
