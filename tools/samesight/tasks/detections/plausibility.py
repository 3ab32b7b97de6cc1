"""Telling a detector's results from what a wrong decoder makes of its outputs."""

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.results import ImageInfo
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.tasks.detections.boxes import are_rotated, bounds, iou, sizes
from samesight.tasks.detections.result import Detections, taken

# A quantised sigmoid can end a step past its range.
_SCORE_SLACK = 0.05
# A heap shows in this many of the boxes, each held against all of at most so many.
_TRIED, _MOST_RIVALS = 64, 4000
# In a real crowd few boxes overlap any other this much, since NMS or a set loss has removed those that did.
_FEWEST_IN_A_HEAP, _HEAPED_IOU, _NEIGHBOURS = 100, 0.5, 5
# Nor do so many objects cover each pixel of an image this many times over.
_MOST_LAYERS = 15
# A box that lies this much inside the image may be of an object that the edge cuts.
_LEAST_INSIDE = 0.1
# The verdict takes boxes that stay under this for fractions of the image.
_MOST_FRACTION = 1.5


def _in_fractions(scores: Floats) -> Floats:
    """Scores from 0 to 1, whether or not they were in percent."""
    return scores / 100 if (scores > 1 + _SCORE_SLACK).any() else scores


def best_score(found: Detections) -> float:
    return float(_in_fractions(found.scores[np.isfinite(found.scores)]).max(initial=0).clip(0, 1))


def implausibility(found: Detections, image: ImageInfo | None) -> str:
    """NaN is left to the verdict, which names it."""
    found = taken(found, np.isfinite(found.scores) & np.isfinite(found.boxes).all(axis=1))
    scores = _in_fractions(found.scores)
    # Some lists are padded with scores of -1.
    if ((scores > 1 + _SCORE_SLACK) | (found.scores < -1 - _SCORE_SLACK)).any():
        return f"scores from {found.scores.min():.3g} to {found.scores.max():.3g}"
    # Beside scores in percent, a weak one is over a half too.
    sure = found.boxes[
        (found.scores >= DEFAULT_MIN_SCORE) & (scores >= scores.max(initial=0) * DEFAULT_MIN_SCORE)
    ]
    with np.errstate(all="ignore"):
        return _of_boxes(sure, image) if len(sure) else ""


def _of_boxes(boxes: Floats, image: ImageInfo | None) -> str:
    sides, upright = sizes(boxes), bounds(boxes)
    if np.mean(sides.min(axis=1) <= 0) > 0.5:
        return "confident boxes that have no area"
    are_fractions = np.abs(upright).max() <= _MOST_FRACTION
    if not are_fractions and np.mean(sides.max(axis=1) <= 1) > 0.5:
        return "confident boxes of a pixel or less"
    if image:
        inside = sizes(upright.clip(0, (image.width, image.height) * 2)).prod(axis=1)
        if np.mean(~(inside >= _LEAST_INSIDE * sizes(upright).prod(axis=1))) > 0.5:
            return "confident boxes that lie outside the image"
    if len(boxes) < _FEWEST_IN_A_HEAP:
        return ""
    rivals = upright[:: len(boxes) // _MOST_RIVALS + 1]
    overlaps = iou(rivals[:: len(rivals) // _TRIED + 1, None], rivals)
    # The bounds of thin boxes that lie side by side at a slant overlap, where the boxes do not.
    heaped = not are_rotated(boxes) and np.median((overlaps > _HEAPED_IOU).sum(axis=1)) > _NEIGHBOURS
    reach = upright[:, 2:].max(axis=0) - upright[:, :2].min(axis=0)
    if heaped or np.abs(sides.prod(axis=1)).sum() > _MOST_LAYERS * reach.prod():
        return f"{len(boxes):,} confident boxes heaped on one another"
    return ""
