"""The objects that either side finds, with their ranks in each side's list and a confidence on one scale."""

from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.statistics import expit, stored_logit
from samesight.tasks.detections.boxes import bounds, iou, points, sizes
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.result import RECORDED_FROM

# Detectors differ in what they call sure, so a confidence runs from the logit of their junk (0), which is this at
# least, to that of their good finds (1).
_LEAST_LOGIT, _GOOD_FINDS, _LEAST_SPAN = -3.0, 0.75, 1.0
# Junk begins where there are this many times as many detections as from halfway up.
_JUNK_GROWTH = 6
# An object under this confidence on both sides only takes up a rank.
_HOPELESS = -0.1
_SHORTEST_LIST = 5
# Where a side has no score, it lay this far under the cut.
_UNDER_THE_CUT = 0.5
# A size is the logarithm of a box's side over this part of the image's, between these parts.
_USUAL_SIDE, _SIDES = 0.16, (0.006, 1.6)
# Above this a file is cut too high to show where a lost score went. The doubt then fades over this much of the logit.
HIGH_CUT, _FADE = 0.15, 0.6
# This many scores of one side, this far under all of the other's, show another threshold and not a coarser step.
_WITNESSES, _WELL_UNDER = 10, 0.03
# Scores are in other units where more than this part of them lie over this far outside 0 to 1.
_STRAYS, _STRAY = 0.1, 0.05


class Ranking(NamedTuple):
    """One side's objects, by class and then best first."""

    rows: Indices
    starts: Indices
    """For each, where its class starts among them."""
    ranks: Indices
    """In its class, from 1."""


class RankedObjects(NamedTuple):
    """One for each pair of one class, and for each other detection."""

    rankings: tuple[Ranking, Ranking]
    confidences: Floats
    """(2, N): the reference's, and the one that the reference gives to the rank that the port gives."""
    stated: Floats
    """The port's confidence as its score has it."""
    paired: Array
    apart: Floats
    """1 - IoU."""
    size: Floats
    known: Floats
    """Under 1 where a side lacks it just above a high cut, and so may have it just under."""
    classes: Indices
    image: Indices
    boxes: Floats
    cut: float


class _Objects(NamedTuple):
    logits: Floats
    """(2, N), with NaN where a side lacks it."""
    classes: Indices
    image: Indices
    boxes: Floats
    apart: Floats


def ranked_objects(pairs: Pairs, rules: Rules) -> RankedObjects | None:
    """None where the reference has none."""
    scores = [as_chances(np.where(side.finite, side.scores, np.nan)) for side in pairs.sides]
    cut = common_cut([own[~np.isnan(own)] for own in scores], rules.min_score)
    objects = _objects(pairs, scores, cut, rules)
    found = ~np.isnan(objects.logits)
    if not found[0].any():
        return None
    last = _last_of_full_lists(pairs, scores)
    junk, span = score_scale(objects.logits[0, found[0]], objects.image[found[0]], np.median(last[0]))
    at_the_cut = np.maximum(last[:, objects.image], stored_logit(np.array(max(cut, RECORDED_FROM))))
    own, stated = np.where(found, objects.logits, at_the_cut - _UNDER_THE_CUT)
    # The reference has about as many just under its cut as above it, so a flood of others lay further down.
    own[~found[0]] -= np.log(max(np.sum(~found[0]) / np.sum(found[0]), 1))
    confidences = (
        np.maximum(np.array([own, _at_equal_ranks(stated, own), stated]) - junk, -_UNDER_THE_CUT) / span
    )
    lacking = np.where(found[0], at_the_cut[1], at_the_cut[0])
    known = np.where(
        found.all(axis=0) | (expit(lacking) <= HIGH_CUT),
        1,
        -np.expm1(-np.maximum(np.nanmax(objects.logits, axis=0) - lacking, 0) / _FADE),
    )
    kept = confidences[:2].max(axis=0) > min(confidences[0, found[0]].max(), 0) + _HOPELESS
    return RankedObjects(
        (
            ranking_of(objects.logits[0], objects.classes, kept),
            ranking_of(objects.logits[1], objects.classes, kept),
        ),
        confidences[:2, kept],
        confidences[2, kept],
        (found[0] & found[1])[kept],
        objects.apart[kept],
        relative_sizes(objects.boxes)[kept],
        known[kept],
        objects.classes[kept],
        objects.image[kept],
        objects.boxes[kept],
        cut,
    )


def as_chances(scores: Floats) -> Floats:
    """A side's scores in their order, between 0 and 1. It may give logits, percentages or a quantiser's codes."""
    known = scores[~np.isnan(scores)]
    if np.sum(known < -_STRAY) > _STRAYS * len(known):
        return np.where(np.isnan(scores), np.nan, expit(np.nan_to_num(scores)))
    return scores / known.max() if np.sum(known > 1 + _STRAY) > _STRAYS * len(known) else scores


def _at_equal_ranks(values: Floats, scale: Floats) -> Floats:
    """The scale's values, in the order of these. AP sees only that order. Ties get the middle one."""
    _, tie, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(np.sort(scale)[counts.cumsum() - (counts + 2) // 2][tie])


def ranking_of(logits: Floats, classes: Indices, kept: Array) -> Ranking:
    """The rows count among those that are kept, and the ranks among all."""
    listed = np.flatnonzero(~np.isnan(logits))
    order = listed[np.lexsort((-logits[listed], classes[listed]))]
    ranks = np.arange(len(order)) - np.searchsorted(classes[order], classes[order]) + 1
    order, ranks = order[kept[order]], ranks[kept[order]]
    return Ranking((kept.cumsum() - 1)[order], np.searchsorted(classes[order], classes[order]), ranks)


def score_scale(logits: Floats, image: Indices, last_listed: float) -> tuple[float, float]:
    """The logit of the reference's junk, and how far above it its good finds are."""
    best = np.full(image.max() + 1, -np.inf)
    np.maximum.at(best, image, logits)
    good, least = max(np.quantile(best[best > -np.inf], _GOOD_FINDS), 0), max(_LEAST_LOGIT, last_listed)
    levels = np.linspace(least, max(good - _LEAST_SPAN, least), 41)
    above, from_halfway = len(logits) - np.searchsorted(np.sort(logits), [levels, (levels + good) / 2])
    # Two are added, so that a handful of detections shows no junk.
    junk = float(levels[above >= _JUNK_GROWTH * (from_halfway + 2)].max(initial=least))
    # What multiplies above an even chance is a crowd, under a few objects that are surer still.
    junk = least if junk > 0 else junk
    return junk, max(good - junk, _LEAST_SPAN)


def relative_sizes(boxes: Floats) -> Floats:
    """Results need not state their images' size, so the reach of the boxes stands for it."""
    reach = np.quantile(np.abs(bounds(boxes)).max(axis=1), 0.95)
    sides: Floats = np.abs(sizes(boxes)).prod(axis=1) ** 0.5 / (reach or 1)
    return np.asarray(np.log(sides.clip(*_SIDES) / _USUAL_SIDE))


def common_cut(scores: list[Floats], min_score: float) -> float:
    """The higher of the thresholds at which the sides were recorded. Above the minimum score, that is a fault."""
    lowest = [float(own.min()) for own in scores if len(own)] or [0.0]
    shown = max(np.sum(own < max(lowest) - _WELL_UNDER) for own in scores) >= _WITNESSES
    return min(max(lowest) if shown else min(lowest), min_score)


def _last_of_full_lists(pairs: Pairs, scores: list[Floats]) -> Floats:
    """(2, images): the lowest logit, where a model lists so many whatever their scores. It gives that to junk."""
    most = max(side.counts.max() for side in pairs.sides)
    last = np.full((2, len(pairs.sides[0].counts)), -np.inf)
    if most >= _SHORTEST_LIST and all(np.mean(side.counts == most) > 0.5 for side in pairs.sides):
        for own, side, listed in zip(last, pairs.sides, scores, strict=True):
            full = side.counts == most
            own[full] = stored_logit(
                np.nan_to_num(listed[side.starts[full, None] + np.arange(most)]).min(axis=1)
            )
    return last


def _objects(pairs: Pairs, scores: list[Floats], cut: float, rules: Rules) -> _Objects:
    reference, candidate = pairs.sides
    kept = [own >= cut for own in scores]
    first, second = pairs.paired
    overlap = iou(reference.boxes[first], candidate.boxes[second])
    # A move that is too small to matter may be all of a flat box's overlap.
    moves = np.abs(points(reference.boxes[first]) - points(candidate.boxes[second])).max(axis=(1, 2))
    overlap[moves < rules.tolerances.bias_pixels * rules.pixel] = 1
    if (measured := ~np.isnan(pairs.similarity)).any():
        # Masks and keypoints are measured where a score counts. The rest fall as far short of their boxes.
        rows = np.flatnonzero(pairs.counted)[measured]
        overlap -= max(np.mean(overlap[rows] - pairs.similarity[measured]), 0)
        overlap[rows] = pairs.similarity[measured]
    # A partner just under the cut is no loss.
    joined = (reference.classes[first] == candidate.classes[second]) & (kept[0][first] | kept[1][second])
    first, second = first[joined], second[joined]
    kept[0][first] = kept[1][second] = False
    own, others = np.append(first, np.flatnonzero(kept[0])), np.flatnonzero(kept[1])
    logits = np.full((2, len(own) + len(others)), np.nan)
    logits[0, : len(own)] = stored_logit(scores[0][own])
    logits[1, : len(first)], logits[1, len(own) :] = (
        stored_logit(scores[1][rows]) for rows in (second, others)
    )
    classes, image, boxes = (
        np.concatenate([getattr(reference, name)[own], getattr(candidate, name)[others]])
        for name in ("classes", "image", "boxes")
    )
    return _Objects(
        logits, classes, image, boxes, np.pad((1 - overlap[joined]).clip(0, 1), (0, len(image) - len(first)))
    )
