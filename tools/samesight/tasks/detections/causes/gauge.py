"""How nearly one list of detections is another, apart from how a program cuts and rounds it."""

import numpy as np
from pycocotools import mask as coco_mask

from samesight.base.arrays import Floats, Indices
from samesight.core.fixes import CANDIDATE, TIGHT, Case, Gauge, Pair
from samesight.core.statistics import stored_logit
from samesight.tasks.detections.boxes import iou, sizes
from samesight.tasks.detections.causes.matches import finite, pair_rows, upright
from samesight.tasks.detections.result import RECORDED_FROM, Detections, edited, taken

_HIGHEST_CUT = 0.9
# Without this weight, a lone detection just over the cut would be all of its image.
_STEADYING = 0.1
# Both ways to undo a letterbox are usual, and they differ by this many pixels.
_SLACK = 0.5
# An error of a box's whole size counts as this much in the logit.
_BOX_WEIGHT = 20
_SAMPLED = 24


class DetectionGauge(Gauge):
    def __init__(self, case: Case) -> None:
        given = [taken(pair[CANDIDATE], finite(pair[CANDIDATE])) for pair in case.pairs.values()]
        lowest = min(found.scores.min(initial=_HIGHEST_CUT) for found in given)
        # One that finds nothing shows no threshold, and lacks all that the verdict counts.
        self._cut = max(float(lowest) if any(map(len, given)) else case.verdict.min_score, RECORDED_FROM)
        self._min_score = case.verdict.min_score
        self._whole = not any((found.boxes % 1).any() for found in given)
        # Tools draw masks differently, which would blur all else. They count where only they differ.
        some = list(case.pairs.values())[:_SAMPLED]
        self._masks = False
        if not case.boxes_only and any(found.masks for found in given):
            of_boxes = sum(map(self.gap, some))
            self._masks = True
            self._masks = of_boxes < TIGHT * sum(map(self.gap, some))

    def gap(self, pair: Pair) -> float:
        first, second = (self._thickened(taken(found, ~(found.scores < self._cut))) for found in pair)
        rows = pair_rows(first, second, same_class=True)
        boxes = upright(second)[rows[1]]
        overlap = iou(boxes + self._beyond_slack(upright(first)[rows[0]] - boxes), boxes) ** 2
        if self._masks and first.masks and second.masks:
            counted = first.scores[rows[0]] >= self._min_score
            overlap[counted] *= _mask_overlaps(first, second, rows[:, counted])
        weights = self._weights(first), self._weights(second)
        shared = np.sum(overlap * np.minimum(weights[0][rows[0]], weights[1][rows[1]]))
        total = weights[0].sum() + weights[1].sum()
        return max(float((total - 2 * shared) / (total + _STEADYING)), 0.0)

    def content(self, result: Detections) -> float:
        return float(np.sum(~(result.scores < self._cut)))

    def misfit(self, pair: Pair) -> Floats:
        first, second = pair
        own, other = pair_rows(first, second, same_class=True)
        boxes = upright(second)[other]
        errors = np.full((len(second), 5), np.nan)
        errors[other, 0] = stored_logit(first.scores[own]) - stored_logit(second.scores[other])
        if not self._whole:
            errors[other, 1:] = _BOX_WEIGHT * (upright(first)[own] - boxes) / np.tile(sizes(boxes), 2)
        return errors.ravel()

    def _weights(self, found: Detections) -> Floats:
        """From 0 at the cut, so that one which crosses it makes no step."""
        return np.asarray(np.nan_to_num((found.scores - self._cut) / (1 - self._cut), nan=1).clip(0, 1))

    def _beyond_slack(self, errors: Floats) -> Floats:
        slack = 1 if self._whole else _SLACK
        return np.asarray(errors - errors.clip(-slack, slack))

    @staticmethod
    def _thickened(found: Detections) -> Detections:
        """A box that was clipped flat overlaps nothing, not even itself."""
        boxes = upright(found)
        return edited(found, boxes=np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2] + 1)]))


def _mask_overlaps(first: Detections, second: Detections, rows: Indices) -> Floats:
    assert first.masks and second.masks
    overlaps = np.ones(rows.shape[1])
    for index, (own, other) in enumerate((first.masks[a], second.masks[b]) for a, b in rows.T):
        if isinstance(own, dict) and isinstance(other, dict) and own["size"] == other["size"]:
            shared, either = (coco_mask.area(coco_mask.merge([own, other], both)) for both in (True, False))
            overlaps[index] = (shared + 1) / (either + 1)
    return overlaps
