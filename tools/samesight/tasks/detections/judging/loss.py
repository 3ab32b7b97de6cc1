"""Both sides' expected AP, with the reference's scores in place of labels. docs/loss.md has the method.

The constants come from the benchmark's models, other than those that it holds out. What a confidence says of an
object was fitted to their detections' labels, and what a port's changes cost to their ports' true losses.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.loss import Credit
from samesight.core.statistics import Grouping, expit, stored_logit
from samesight.core.words import class_name
from samesight.tasks.detections.boxes import bounds, iou, points, sizes
from samesight.tasks.detections.judging.census import SIZE_GROUPS, size_groups
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.result import RECORDED_FROM

# Detectors differ in what they call sure, so a confidence runs from the logit of their junk (0), which is this at
# least, to that of their good finds (1).
_LEAST_LOGIT, _GOOD_FINDS, _LEAST_SPAN = -3.0, 0.75, 1.0
# Junk begins where there are this many times as many detections as from halfway up.
# Under that, the chance of being real falls with this slope.
_JUNK_GROWTH, _JUNK_SLOPE = 6, 30
_SHORTEST_LIST = 5
# Where a side has no score, it lay this far under the cut.
_UNDER_THE_CUT = 0.5
# A size is the logarithm of a box's side over this part of the image's, between these parts.
_USUAL_SIDE, _SIDES = 0.16, (0.006, 1.6)
# The log-odds that an object is real: their slope in the confidence, where they are even, and their slope in size.
_SLOPE, _EVEN, _OF_SIZE = 5.7, 0.44, -0.35
# The median 1 - IoU between a good find and its label, and how its logarithm falls with confidence and size.
_MISFIT, _MISFIT_OF_CONFIDENCE, _MISFIT_OF_SIZE = 0.135, 1.0, 0.24
# The objects that show how a port differs are those from about this confidence, with this slope.
_TELLING, _TELLING_SLOPE = 0.57, 11.6
# The port's own score has this much say in whether an object is real, and this much more if it is a second opinion.
_PORT_S_SAY, _SECOND_OPINION = 0.09, 0.34
# A mean 1 - IoU from which the boxes show that the network saw another picture, and not only that its scores are noisy.
_MOVED = 0.1
# The part of the sides' 1 - IoU that adds to a good find's misfit. It is a twentieth over the best fit, since a loss
# that is understated can pass. Its logarithm falls with doubt, and where the model's own errors are drawn anew.
_ADDED, _ADDED_OF_CONFIDENCE, _REDRAWN = 1.15, 0.82, 0.78
# The most misfit that COCO's thresholds allow: the middles of their thirds.
_ALLOWED = (0.425, 0.275, 0.125)
# These are wider than the fitted models need, since a model of another family can err more than any of those.
_LABEL_NOISE, _MODEL_ERROR, _OVERSTATEMENT = 0.35, 0.1, 0.4
# A box that moved may have gained or lost, so this part of its 1 - IoU is at stake too.
_AT_STAKE = 0.5
# Above this a file is cut too high to show where a lost score went. The doubt then fades over this much of the logit.
_HIGH_CUT, _FADE = 0.15, 0.6
# This many scores of one side, this far under all of the other's, show another threshold and not a coarser step.
_WITNESSES, _WELL_UNDER = 10, 0.03


class _Objects(NamedTuple):
    """One for each pair of one class, and for each other detection."""

    logits: Floats
    """(2, N), with NaN where a side lacks it."""
    classes: Indices
    image: Indices
    boxes: Floats
    apart: Floats
    """1 - IoU."""


class _Change(NamedTuple):
    """How the port differs on the whole."""

    balance: float
    """From 0, where its scores go one way, to 1, where they rise as much as they fall."""
    say: float
    """Of its score, in whether an object is real."""
    added: float
    """The part of a good find's 1 - IoU that is new error."""


def expected_precision(
    pairs: Pairs, scenes: Indices, rules: Rules, labels: Mapping[int, str]
) -> tuple[Credit | None, list[str]]:
    """Each object's part in AP, and notes."""
    scores = [side.scores[side.finite] for side in pairs.sides]
    if not len(scores[0]):
        return None, []
    cut = common_cut(scores, rules.min_score)
    objects = _objects(pairs, cut, rules)
    found = ~np.isnan(objects.logits)
    if not found[0].any():
        return None, []
    last = _last_of_full_lists(pairs)
    junk, span = _scale(objects.logits[0, found[0]], objects.image[found[0]], np.median(last[0]))
    at_the_cut = np.maximum(last[:, objects.image], stored_logit(np.array(max(cut, RECORDED_FROM))))
    logits = np.where(found, objects.logits, at_the_cut - _UNDER_THE_CUT)
    confidences = np.maximum(logits - junk, -_UNDER_THE_CUT) / span
    change = _change(confidences, objects.apart, found[0] & found[1])
    confidence = confidences[0] + change.say * (confidences[1] - confidences[0])
    size = _sizes(objects.boxes)
    real = expit(_SLOPE * (confidence - _EVEN) + _OF_SIZE * size) * expit(
        _JUNK_SLOPE * confidences.max(axis=0)
    )
    misfit = _MISFIT * np.exp(-_MISFIT_OF_CONFIDENCE * (confidence.clip(0, 2) - 1) - _MISFIT_OF_SIZE * size)
    added = objects.apart * change.added * np.exp(_ADDED_OF_CONFIDENCE * (confidence.clip(0, 1.2) - 1))
    by_class = Grouping(objects.classes, lambda label: class_name(labels, label))
    group = by_class.numbered()[1]
    # An object that is real is one of its class, beside those that the others are expected to be.
    weights = 1 / (1 + np.bincount(group, real)[group] - real)
    notes, model_error = [], _MODEL_ERROR
    # A detection that one side lacks just above a high cut is likely just under it there.
    lacking = np.where(found[0], at_the_cut[1], at_the_cut[0])
    doubtful = ~found.all(axis=0) & (expit(lacking) > _HIGH_CUT)
    weights[doubtful] *= -np.expm1(-np.maximum(np.nanmax(objects.logits, axis=0) - lacking, 0) / _FADE)[
        doubtful
    ]
    if cut > _HIGH_CUT:
        model_error += cut / 2
        notes.append(
            f"Scores under {cut:.2g} were cut off, so the interval of the loss is wider. Record from {RECORDED_FROM}."
        )
    reference = weights * _precision(objects.logits[0], group, real, misfit, np.zeros(len(real)))
    candidate = weights * _precision(objects.logits[1], group, real, misfit, added)
    credit = Credit(
        pairs.metric,
        reference,
        candidate,
        scenes[objects.image],
        np.abs(candidate - reference) + _AT_STAKE * reference * objects.apart,
        _LABEL_NOISE,
        model_error,
        {
            "class": by_class,
            "size": Grouping(size_groups(objects.boxes, rules.pixel), SIZE_GROUPS.__getitem__),
        },
        # A port that is worse is mostly less sure, too.
        _OVERSTATEMENT * change.balance,
    )
    return credit, notes


def _scale(logits: Floats, image: Indices, last_listed: float) -> tuple[float, float]:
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


def _sizes(boxes: Floats) -> Floats:
    """Results need not state their images' size, so the reach of the boxes stands for it."""
    reach = np.quantile(np.abs(bounds(boxes)).max(axis=1), 0.95)
    sides: Floats = np.abs(sizes(boxes)).prod(axis=1) ** 0.5 / (reach or 1)
    return np.asarray(np.log(sides.clip(*_SIDES) / _USUAL_SIDE))


def _change(confidences: Floats, apart: Floats, paired: Array) -> _Change:
    weights = expit(_TELLING_SLOPE * (confidences.mean(axis=0) - _TELLING))
    rise, fall = (
        float(np.average((sign * (confidences[1] - confidences[0])).clip(0), weights=weights))
        for sign in (1, -1)
    )
    moved = float(weights @ apart / (weights @ paired or 1))
    swing = 2 * min(rise, fall)
    balance = swing / (rise + fall or 1)
    # What disturbs a network's input or early layers shakes scores and boxes alike, and gives a second opinion that is
    # nearly as good. What moves only the boxes or only the scores, as rounding at the output does, adds error.
    redrawn = swing / (swing + moved / 2 or 1)
    say = _PORT_S_SAY + _SECOND_OPINION * balance * math.tanh(moved / _MOVED)
    return _Change(balance, say, _ADDED * math.exp(-_REDRAWN * redrawn))


def common_cut(scores: list[Floats], min_score: float) -> float:
    """The higher of the thresholds at which the sides were recorded. Above the minimum score, that is a fault."""
    lowest = [float(own.min()) for own in scores if len(own)] or [0.0]
    shown = max(np.sum(own < max(lowest) - _WELL_UNDER) for own in scores) >= _WITNESSES
    return min(max(lowest) if shown else min(lowest), min_score)


def _last_of_full_lists(pairs: Pairs) -> Floats:
    """(2, images): the lowest logit, where a model lists so many whatever their scores. It gives that to junk."""
    most = max(side.counts.max() for side in pairs.sides)
    last = np.full((2, len(pairs.sides[0].counts)), -np.inf)
    if most >= _SHORTEST_LIST and all(np.mean(side.counts == most) > 0.5 for side in pairs.sides):
        for own, side in zip(last, pairs.sides, strict=True):
            full = side.counts == most
            own[full] = stored_logit(
                np.nan_to_num(side.scores[side.starts[full, None] + np.arange(most)]).min(axis=1)
            )
    return last


def _objects(pairs: Pairs, cut: float, rules: Rules) -> _Objects:
    reference, candidate = pairs.sides
    kept = [side.finite & (side.scores >= cut) for side in pairs.sides]
    first, second = pairs.paired
    overlap = iou(reference.boxes[first], candidate.boxes[second])
    # A move that is too small to matter may be all of a flat box's overlap.
    moves = np.abs(points(reference.boxes[first]) - points(candidate.boxes[second])).max(axis=(1, 2))
    overlap[moves < rules.tolerances.bias_pixels * rules.pixel] = 1
    overlap[pairs.counted] = np.where(np.isnan(pairs.similarity), overlap[pairs.counted], pairs.similarity)
    # A partner just under the cut is no loss.
    joined = (reference.classes[first] == candidate.classes[second]) & (kept[0][first] | kept[1][second])
    first, second = first[joined], second[joined]
    kept[0][first] = kept[1][second] = False
    own, others = np.append(first, np.flatnonzero(kept[0])), np.flatnonzero(kept[1])
    logits = np.full((2, len(own) + len(others)), np.nan)
    logits[0, : len(own)] = stored_logit(reference.scores[own])
    logits[1, : len(first)], logits[1, len(own) :] = (
        stored_logit(candidate.scores[rows]) for rows in (second, others)
    )
    classes, image, boxes = (
        np.concatenate([getattr(reference, name)[own], getattr(candidate, name)[others]])
        for name in ("classes", "image", "boxes")
    )
    return _Objects(
        logits, classes, image, boxes, np.pad((1 - overlap[joined]).clip(0), (0, len(image) - len(first)))
    )


def _precision(logits: Floats, group: Indices, real: Floats, misfit: Floats, added: Floats) -> Floats:
    """Each object's chance of being a hit, times the precision in its class down to its rank."""
    rows = np.flatnonzero(~np.isnan(logits))
    order = rows[np.lexsort((-logits[rows], group[rows]))]
    starts = np.searchsorted(group[order], group[order])
    ranks, credit = np.arange(len(order)) - starts + 1, np.zeros(len(logits))
    real, misfit, added = real[order], misfit[order], added[order]
    for allowed in _ALLOWED:
        # Misfits add in squares, and follow Rayleigh's distribution.
        hits = real * (1 - 0.5 ** (np.maximum(allowed**2 - added**2, 0) / misfit**2))
        before = hits.cumsum() - hits
        credit[order] += hits * (1 + before - before[starts]) / ranks / len(_ALLOWED)
    return credit
