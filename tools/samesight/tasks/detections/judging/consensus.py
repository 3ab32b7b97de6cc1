"""Both sides' expected AP, with what the reference finds in other views of each image in place of labels.

The reference's own boxes and scores have errors of their own, so a port that only errs otherwise seems to lose against
them. Other views err otherwise again, and favour neither side. docs/loss.md has the method.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.loss import Credit
from samesight.core.statistics import stored_logit
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.judging.loss import (
    FITTED,
    by_class_and_size,
    class_sizes,
    fits,
    precisions,
    real_and_misfit,
)
from samesight.tasks.detections.judging.ranking import (
    HIGH_CUT,
    as_chances,
    common_cut,
    ranking_of,
    relative_sizes,
    score_scale,
)
from samesight.tasks.detections.result import Detections

_MOST_IN_AN_IMAGE = 300
# The least IoU of two views of one object, and of a side's box with it.
_ONE_OBJECT, _ON_IT = 0.5, 0.3
# This part of a box's 1 - IoU with the consensus is its own error. The rest is that of the consensus.
_OWN_PART = 0.7
# The consensus scatters from image to image as labels do, so less of their noise is added.
_ERRORS = FITTED.errors._replace(label_noise=0.4)
# Of the reference's own objects. Where the views bear out fewer, they are not views that this model knows.
_LEAST_BORNE_OUT = 0.9


class _Found(NamedTuple):
    boxes: Floats
    scores: Floats
    classes: Indices


def credit_by_views(
    views: Sequence[Sequence[Detections]],
    sides: Sequence[Sequence[Detections]],
    labels: Mapping[int, str],
) -> Credit | None:
    """Each sequence is by distinct image, in the image's own pixels. None where the views are of no use."""
    cut = common_cut(_scores(sides), 1)
    by_image = [_consensus([_best(each) for each in own]) for own in zip(*views, strict=True)]
    listed = [[_best(each, cut) for each in side] for side in sides]
    objects, own = _joined(by_image), _joined(listed[0])
    if not len(objects.scores) or not len(own.scores):
        return None
    junk, span = score_scale(stored_logit(own.scores), _images(listed[0]), -np.inf)
    confidence = (stored_logit(objects.scores) - junk) / span
    real, misfit = real_and_misfit(confidence, relative_sizes(objects.boxes), FITTED.chances)
    # Junk is many, and its small chances would add up.
    real *= confidence > 0
    matches = [_matches(side, by_image) for side in listed]
    is_good = (stored_logit(own.scores) - junk) / span > FITTED.chances.even + 0.25
    if not is_good.any() or np.mean(np.append(real, 0)[matches[0][0][is_good]] > 0.25) < _LEAST_BORNE_OUT:
        return None
    weights = 1 / class_sizes(objects.classes, real)
    credits = np.zeros((2, len(real)))
    for credit, found, (on, overlap) in zip(credits, map(_joined, listed), matches, strict=True):
        hits = (on >= 0) * real[on] * fits(misfit[on], _OWN_PART * (1 - overlap))
        ranking = ranking_of(found.scores, found.classes, np.ones(len(on), bool))
        credit[on[on >= 0]] = (weights[on] * precisions(ranking, hits))[on >= 0]
    groups = by_class_and_size(objects.classes, objects.boxes, labels, 1)
    rows = credits[0], credits[1], _images(by_image), np.abs(credits[1] - credits[0])
    return Credit("AP", *rows, _ERRORS.label_noise, _ERRORS.model_error, groups, _ERRORS.least_variance)


def suit_views(sides: Sequence[Sequence[Detections]]) -> bool:
    """Whether both sides' scores are chances, and were recorded from a low one."""
    scores = _scores(sides)
    return all(np.array_equal(as_chances(own), own) for own in scores) and common_cut(scores, 1) <= HIGH_CUT


def _scores(sides: Sequence[Sequence[Detections]]) -> list[Floats]:
    return [np.concatenate([_best(each).scores for each in side]) for side in sides]


def _best(result: Detections, cut: float = 0) -> _Found:
    rows = np.flatnonzero(np.isfinite(result.boxes).all(axis=1) & np.isfinite(result.scores))
    rows = rows[result.scores[rows] >= cut]
    rows = rows[np.argsort(-result.scores[rows], kind="stable")[:_MOST_IN_AN_IMAGE]]
    return _Found(result.boxes[rows], result.scores[rows], result.classes[rows])


def _joined(parts: Sequence[_Found]) -> _Found:
    return _Found(*map(np.concatenate, zip(*parts, strict=True)))


def _images(parts: Sequence[_Found]) -> Indices:
    return np.repeat(np.arange(len(parts)), [len(each.scores) for each in parts])


def _overlaps(first: _Found, second: _Found) -> Floats:
    """(N, M), and 0 between classes."""
    overlaps = np.zeros((len(first.scores), len(second.scores)))
    rows, columns = np.nonzero(first.classes[:, None] == second.classes)
    overlaps[rows, columns] = iou(first.boxes[rows], second.boxes[columns])
    return overlaps


def _consensus(views: Sequence[_Found]) -> _Found:
    """Of one image: each object's mean box, and its mean score with 0 for a view that lacks it."""
    found, view = _joined(views), _images(views)
    order = np.argsort(-found.scores, kind="stable")
    found, view = _Found(found.boxes[order], found.scores[order], found.classes[order]), view[order]
    near, owner = _overlaps(found, found) > _ONE_OBJECT, np.full(len(view), -1)
    for row in range(len(view)):
        if owner[row] < 0:
            owner[near[row] & (owner < 0)] = owner[row] = row
    # Only a view's best box of an object counts.
    rows = np.unique(owner * len(views) + view, return_index=True)[1]
    firsts, group = np.unique(owner[rows], return_inverse=True)
    weights = found.scores[rows].clip(1e-9)
    totals = np.bincount(group, weights)
    boxes = [np.bincount(group, weights * column) / totals for column in found.boxes[rows].T]
    return _Found(np.array(boxes).T.reshape(-1, 4), totals / len(views), found.classes[firsts])


def _matches(side: Sequence[_Found], objects: Sequence[_Found]) -> tuple[Indices, Floats]:
    """For each detection, its object among all or -1, and their IoU. The best choose first, as in COCO's AP."""
    places, values, start = [], [], 0
    for found, own in zip(side, objects, strict=True):
        overlaps = _overlaps(found, own)
        on, overlap = np.full(len(overlaps), -1), np.zeros(len(overlaps))
        for row in np.flatnonzero((overlaps > _ON_IT).any(axis=1)):
            if overlaps[row, best := overlaps[row].argmax()] > _ON_IT:
                on[row], overlap[row] = start + best, overlaps[row, best]
                overlaps[:, best] = 0
        places.append(on)
        values.append(overlap)
        start += len(own.scores)
    return np.concatenate(places), np.concatenate(values)
