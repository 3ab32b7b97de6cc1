"""Both sides' expected AP, with the reference's scores in place of labels. docs/loss.md has the method."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.loss import Credit
from samesight.core.statistics import Grouping, expit
from samesight.core.words import class_name
from samesight.tasks.detections.judging.census import SIZE_GROUPS, size_groups
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.ranking import HIGH_CUT, RankedObjects, Ranking, ranked_objects
from samesight.tasks.detections.result import RECORDED_FROM


class Chances(NamedTuple):
    """What a detection's confidence and size say of its label."""

    slope: float
    even: float
    of_size: float
    """The log-odds that it is real: their slope in the confidence, where they are even, and their slope in size."""
    misfit: float
    misfit_of_confidence: float
    misfit_of_size: float
    """The median 1 - IoU between a good find and its label, and how its logarithm falls with each."""


class Costs(NamedTuple):
    """What a port's changes do."""

    say: float
    """Of the port's rank in whether an object is real, if it is a second opinion."""
    added: float
    redrawn: float
    redrawn_of_size: float
    """The part of a good find's 1 - IoU that adds to its misfit, and how far its logarithm falls where the model's
    own errors are drawn anew. That is less so for small boxes, which rounding at the output moves most."""


class Errors(NamedTuple):
    """As in `Credit`."""

    label_noise: float
    model_error: float
    least_variance: float


class Fit(NamedTuple):
    chances: Chances
    costs: Costs
    errors: Errors


# As //tools/samesight:loss_fit prints it.
FITTED = Fit(
    Chances(5.19, 0.41, -0.298, 0.157, 1.04, 0.275), Costs(0.419, 1.11, 1.96, 0.529), Errors(0.7, 0.05, 0.25)
)
# The most misfit that COCO's thresholds allow: the middles of their thirds.
_ALLOWED = np.array([[0.425], [0.275], [0.125]])
# The rest are chosen, not fitted. Under the junk's confidence, the chance of being real falls with this slope.
_JUNK_SLOPE = 30
# The objects that show how a port differs are those from about this confidence, with this slope.
_TELLING, _TELLING_SLOPE = 0.6, 10
# A mean 1 - IoU from which the boxes show that the network saw another picture, and not only that its scores are noisy.
_MOVED = 0.1
# A port whose confident objects have a partner less often than this gives a flood of junk, and no second opinion.
_FLOOD = 0.1
_USUAL_BALANCE, _RESCALED = 0.6, (1.1, 2)
# A box that moved may have gained or lost, so this part of its 1 - IoU is at stake too.
_AT_STAKE = 0.5


def expected_precision(
    pairs: Pairs, scenes: Indices, rules: Rules, labels: Mapping[int, str]
) -> tuple[Credit | None, list[str]]:
    """Each object's part in AP, and notes."""
    if (objects := ranked_objects(pairs, rules)) is None:
        return None, []
    notes, (label_noise, model_error, least_variance) = [], FITTED.errors
    if objects.cut > HIGH_CUT:
        model_error += objects.cut / 2
        notes.append(
            f"Scores under {objects.cut:.2g} were cut off, so the interval of the loss is wider. "
            f"Keep scores from {RECORDED_FROM}."
        )
    reference, candidate, at_stake = parts_of_ap(objects, FITTED.chances, FITTED.costs)
    groups = by_class_and_size(objects.classes, objects.boxes, labels, rules.pixel)
    rows = reference, candidate, scenes[objects.image], at_stake
    return Credit(pairs.metric, *rows, label_noise, model_error, groups, least_variance), notes


def parts_of_ap(objects: RankedObjects, chances: Chances, costs: Costs) -> tuple[Floats, Floats, Floats]:
    """What each object adds on each side, and how much of that is at stake."""
    second_opinion, redrawn = _kind_of_change(objects)
    own, other = objects.confidences
    confident = expit(_TELLING_SLOPE * (other - _TELLING))
    if confident @ objects.paired < _FLOOD * confident.sum():
        other = own
    confidence = own + costs.say * second_opinion * (other - own)
    real, misfit = real_and_misfit(confidence, objects.size, chances)
    real *= expit(_JUNK_SLOPE * np.maximum(own, other))
    # A doubtful box is as likely to move towards its object as away.
    new_error = (
        confidence.clip(0, 1.2) - 1 - costs.redrawn * redrawn * np.exp(costs.redrawn_of_size * objects.size)
    )
    added = objects.apart * costs.added * np.exp(new_error)
    weights = objects.known / class_sizes(objects.classes, real)
    reference, candidate = (
        weights * precisions(ranking, real * fits(misfit, error))
        for ranking, error in zip(objects.rankings, (0, added), strict=True)
    )
    return reference, candidate, np.abs(candidate - reference) + _AT_STAKE * reference * objects.apart


def by_class_and_size(
    classes: Indices, boxes: Floats, labels: Mapping[int, str], pixel: float
) -> dict[str, Grouping]:
    return {
        "class": Grouping(classes, lambda label: class_name(labels, label)),
        "size": Grouping(size_groups(boxes, pixel), SIZE_GROUPS.__getitem__),
    }


def class_sizes(classes: Indices, real: Floats) -> Floats:
    """An object that is real is one of its class, beside those that the others are expected to be."""
    group = np.unique(classes, return_inverse=True)[1]
    return np.asarray(1 + np.bincount(group, real)[group] - real)


def real_and_misfit(confidence: Floats, size: Floats, chances: Chances) -> tuple[Floats, Floats]:
    """The chance that each object is real, and the median 1 - IoU with its label if it is."""
    fall = chances.misfit_of_confidence * (confidence.clip(0, 2) - 1) + chances.misfit_of_size * size
    real = expit(chances.slope * (confidence - chances.even) + chances.of_size * size)
    return real, chances.misfit * np.exp(-fall)


def fits(misfit: Floats, added: Floats | float) -> Floats:
    """(3, N): the chance of passing each threshold. Misfits add in squares, and follow Rayleigh's distribution."""
    return np.asarray(1 - np.exp2(-np.maximum(_ALLOWED**2 - added**2, 0) / misfit**2))


def _kind_of_change(objects: RankedObjects) -> tuple[float, float]:
    """How far the port's scores are a second opinion, and how far its boxes are, each from 0 to 1.

    What disturbs a network's input or early layers shakes ranks and boxes alike, and gives answers that are nearly
    as good. What moves only the boxes or only the scores, as rounding at the output does, adds error.
    """
    own, other = objects.confidences
    weights = expit(_TELLING_SLOPE * ((own + other) / 2 - _TELLING))
    change, reordered = objects.stated - own, weights @ np.abs(other - own)
    # A network that is damaged, and not only disturbed, has its scores go one way, by as much as their order changes.
    drift = abs(weights @ change)
    balance = 1 - drift / (weights @ np.abs(change) or 1)
    # More drift than that is another scale of scores, which costs no AP and hides the balance.
    balance += (_USUAL_BALANCE - balance) * np.interp(drift / (reordered or 1), _RESCALED, (0, 1))
    shaken = balance * reordered / weights.sum()
    moved = weights @ objects.apart / (weights @ objects.paired or 1)
    return balance * math.tanh(moved / _MOVED), (shaken / (shaken + moved / 2 or 1)) ** 2


def precisions(ranking: Ranking, hits: Floats) -> Floats:
    """Each object's chance of being a hit, times the precision in its class down to its rank."""
    credit, hits = np.zeros(hits.shape[1]), hits[:, ranking.rows]
    before = hits.cumsum(axis=1) - hits
    credit[ranking.rows] = (hits * (1 + before - before[:, ranking.starts])).mean(axis=0) / ranking.ranks
    return credit
