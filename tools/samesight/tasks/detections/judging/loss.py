"""Both sides' expected AP, with the reference's scores in place of labels. docs/loss.md has the method.

The constants were fitted to the true losses of the benchmark's ports, other than those that it holds out.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.loss import Credit
from samesight.core.statistics import Grouping, expit, stored_logit
from samesight.core.words import class_name
from samesight.tasks.detections.boxes import iou, points, sizes
from samesight.tasks.detections.judging.census import SIZE_GROUPS, size_groups
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.result import RECORDED_FROM

# Detectors differ in what they call sure, so a confidence runs from this logit (0) to that of their good finds (1).
_LEAST_LOGIT, _GOOD_FINDS, _LEAST_SPAN = -3.0, 0.75, 1.0
_SHORTEST_LIST = 5
# The port's own score has this much say in whether an object is real. Where it has none, it lay this far under the cut.
_PORT_S_SAY, _UNDER_THE_CUT = 0.17, 0.5
# The log-odds that an object is real: their slope in the confidence, where they are even, and their slope in log size.
_SLOPE, _EVEN, _OF_SIZE = 11.6, 0.57, 0.15
# The median 1 - IoU between a good find of 100 px and its label, and how that falls with confidence and log size.
_MISFIT, _MISFIT_OF_CONFIDENCE, _MISFIT_OF_SIZE = 0.148, 0.7, 0.05
# What the sides' 1 - IoU adds to the misfit, as a factor and a power. Much of it is where labels are vague too.
# The factor is a tenth over the best fit, since a loss that is understated can pass.
_ADDED, _ADDED_POWER = 0.47, 0.75
# Where confidences swing both ways, the port draws the model's own errors anew, and less is added: its logarithm
# falls by this much for each unit of swing, up to the most that was seen.
_REDRAWN, _MOST_SWING = 3.3, 0.16
# The most misfit that COCO's thresholds allow: the middles of their thirds.
_ALLOWED = (0.425, 0.275, 0.125)
# A class also has objects that no side finds. With more, rare classes would count for less among few images than
# among many, and the loss would grow with their number.
_UNFOUND = 0.2
# These are from each model's errors under constants that were fitted without it.
_LABEL_NOISE, _MODEL_ERROR, _OVERSTATEMENT = 0.35, 0.1, 0.4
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
    best = np.full(len(scenes), -np.inf)
    np.maximum.at(best, objects.image[found[0]], objects.logits[0, found[0]])
    last = _last_of_full_lists(pairs)
    least = max(_LEAST_LOGIT, np.median(last[0]))
    span = max(max(np.quantile(best[best > -np.inf], _GOOD_FINDS), 0) - least, _LEAST_SPAN)
    at_the_cut = np.maximum(last[:, objects.image], stored_logit(np.array(max(cut, RECORDED_FROM))))
    logits = np.where(found, objects.logits, at_the_cut - _UNDER_THE_CUT)
    confidences = (logits - least) / span
    confidence = (1 - _PORT_S_SAY) * confidences[0] + _PORT_S_SAY * confidences[1]
    rise, fall = _rise_and_fall(confidences)
    factor = _ADDED * np.exp(-_REDRAWN * min(2 * min(rise, fall), _MOST_SWING))
    size = np.log((np.abs(sizes(objects.boxes)).prod(axis=1) ** 0.5 / rules.pixel).clip(4, 1000) / 100)
    real = expit(_SLOPE * (confidence - _EVEN) + _OF_SIZE * size)
    misfit = _MISFIT * np.exp(-_MISFIT_OF_CONFIDENCE * (confidence.clip(0, 2) - 1) - _MISFIT_OF_SIZE * size)
    by_class = Grouping(objects.classes, lambda label: class_name(labels, label))
    group = by_class.numbered()[1]
    weights = 1 / (np.bincount(group, real) + _UNFOUND)[group]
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
    reference, candidate = (
        weights * _precision(own, group, real, misfit, added)
        for own, added in zip(
            objects.logits, (np.zeros(len(real)), factor * objects.apart.clip(0) ** _ADDED_POWER), strict=True
        )
    )
    credit = Credit(
        pairs.metric,
        reference,
        candidate,
        scenes[objects.image],
        np.abs(candidate - reference),
        _LABEL_NOISE,
        model_error,
        {
            "class": by_class,
            "size": Grouping(size_groups(objects.boxes, rules.pixel), SIZE_GROUPS.__getitem__),
        },
        # A port that is worse is mostly less sure, too.
        _OVERSTATEMENT * min(2 * rise / (rise + fall or 1), 1),
    )
    return credit, notes


def _rise_and_fall(confidences: Floats) -> tuple[float, float]:
    """From the reference to the port, each as a mean over the objects that are likely real."""
    weights, change = expit(_SLOPE * (confidences.mean(axis=0) - _EVEN)), confidences[1] - confidences[0]
    rise, fall = (float(weights @ (sign * change).clip(0) / weights.sum()) for sign in (1, -1))
    return rise, fall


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
    return _Objects(logits, classes, image, boxes, np.pad(1 - overlap[joined], (0, len(image) - len(first))))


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
