"""Faults in the keypoints of detections: those that they share with their boxes, and their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import CANDIDATE, Case, Fix, Pair, applied, on_side
from samesight.core.ids import ImageId
from samesight.tasks.detections.causes.keypoint_fits import PairedPoints, Remedy, moved, remedies
from samesight.tasks.detections.causes.matches import Matches
from samesight.tasks.detections.pose.points import dissimilarity
from samesight.tasks.detections.result import Detections, edited, has_keypoints

# One more fix must take this much off the error.
_STEP_COST = 1.08
_MOST_LEFT = 0.8
_LIKEWISE = "Its keypoints went with them."


def propose(case: Case, matches: Matches, of_boxes: Sequence[Fix]) -> Iterator[Fix]:
    """A port's boxes and keypoints may pass through the same code, or each through its own."""
    pairs = {key: pair for key, pair in matches.pairs.items() if all(map(has_keypoints, pair))}
    if case.boxes_only or not pairs:
        return

    def points(fixes: Sequence[Fix]) -> PairedPoints:
        found = {}
        for key, (first, second) in applied(fixes, pairs).items():
            rows = matches.rows[key]
            rows = rows[:, first.scores[rows[0]] >= case.verdict.min_score / 2]
            found[key] = first.keypoints[rows[0]], second.keypoints[rows[1]]
        return found

    def cost(fixes: Sequence[Fix]) -> float:
        errors = np.concatenate([dissimilarity(*pair) for pair in points(fixes).values()])
        return float(errors.sum() * _STEP_COST ** len(fixes))

    def own_fixes(shared: Sequence[Fix]) -> list[Fix]:
        return [*shared, *map(_fix, remedies(points(shared), case.sizes))]

    boxless = any(found.boxless for pair in pairs.values() for found in pair)
    carried = [
        _with_its_box(_of_keypoints(fix) if boxless else replace(fix, text=_LIKEWISE)) for fix in of_boxes
    ]
    shared = min((some for n in range(len(carried) + 1) for some in combinations(carried, n)), key=cost)
    fixes = own_fixes(shared)
    # Where the boxes' fit is a poor one, the keypoints' own would only describe its errors.
    yield from own_fixes(()) if shared and cost(fixes) < _MOST_LEFT * cost(shared) else fixes


def _of_keypoints(fix: Fix) -> Fix:
    """Where the results have no boxes, it is their keypoints that are in another frame."""
    name = {"box_axes": "keypoint_axes", "box_flip": "keypoint_flip"}.get(fix.id, "keypoint_scale")
    return replace(fix, id=name, text=fix.text.replace("boxes", "keypoints"))


def _with_its_box(fix: Fix) -> Fix:
    """A point goes where the fix takes a box of no size."""

    def change(key: ImageId, pair: Pair) -> Pair:
        def carried(side: int, found: Detections) -> Detections:
            def move(places: Floats) -> Floats:
                dots = Detections(np.tile(places, 2), np.ones(len(places)), np.zeros(len(places)))
                return np.asarray(fix.change(key, (dots, dots))[side].boxes[:, :2])

            return found if found.keypoints is None else edited(found, keypoints=moved(found.keypoints, move))

        return carried(0, pair[0]), carried(1, pair[1])

    return replace(fix, change=change)


def _fix(remedy: Remedy) -> Fix:
    def change(key: ImageId, found: Detections) -> Detections:
        if found.keypoints is None or not has_keypoints(found):
            return found
        return edited(found, keypoints=remedy.apply(key, found.keypoints))

    return Fix(remedy.id, remedy.text, on_side(CANDIDATE, change), remedy.details, remedy.tight)
