"""The constants of a detector's loss, from labelled detections and from ports whose true loss is known."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import optimize

from samesight.base.arrays import Array, Floats
from samesight.core.loss import Credit, estimated
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE, Tolerances
from samesight.tasks.detections.judging.loss import (
    Chances,
    Costs,
    Errors,
    Fit,
    fits,
    parts_of_ap,
    real_and_misfit,
)
from samesight.tasks.detections.judging.pairing import Pairs, Rules, Side, matched
from samesight.tasks.detections.judging.ranking import RankedObjects, ranked_objects

START = Fit(Chances(5, 0.5, 0, 0.15, 1, 0), Costs(0.5, 1, 1, 0), Errors(0.35, 0.1, 1))
# A loss that is understated can pass, so such a miss counts for this much more.
_UNDERSTATED = 1.25
_ERRORS_TRIED = (0.2, 0.35, 0.5, 0.7), (0.05, 0.1, 0.2), (0.25, 0.5, 1)
_DRAWS = (30, 100) * 10
# Of COCO's ten thresholds.
_THIRDS = (slice(0, 3), slice(3, 7), slice(7, 10))


class Case(NamedTuple):
    objects: RankedObjects
    loss: float
    """With labels, from 0 to 1."""
    images: int
    is_made_up: bool = False


class Detector(NamedTuple):
    found: Floats
    """(5, N): each detection's confidence and size, and how often it is a hit in each third of the thresholds."""
    cases: dict[str, Case]


def _sides(*results: Results) -> list[Side]:
    return [Side.of([own.by_image[key] for key in results[0].by_image], 4) for own in results]  # type: ignore[misc]


def _ranked(first: Side, second: Side, paired: Array) -> RankedObjects:
    pairs = Pairs((first, second), paired, np.arange(len(first.counts)), DEFAULT_MIN_SCORE)
    objects = ranked_objects(pairs, Rules(Tolerances(), DEFAULT_MIN_SCORE, 1))
    assert objects
    return objects


def objects_of(reference: Results, candidate: Results) -> RankedObjects:
    first, second = _sides(reference, candidate)
    return _ranked(first, second, matched([first, second], 1))


def labelled_detections(reference: Results, hits: Array) -> Floats:
    """Those above the junk. hits: (10, detections), in the results' order."""
    [side] = _sides(reference)
    objects = _ranked(side, side, np.tile(np.arange(len(side.scores)), (2, 1)))
    # The objects are the best detections, in that same order.
    hits = hits[:, np.sort(np.argsort(-side.scores, kind="stable")[: len(objects.size)])]
    found = np.array([objects.confidences[0], objects.size, *(hits[third].mean(0) for third in _THIRDS)])
    return np.asarray(found[:, found[0] > 0])


def estimate(case: Case, fit: Fit) -> float:
    reference, candidate, _ = parts_of_ap(case.objects, fit.chances, fit.costs)
    return float(1 - candidate.sum() / reference.sum())


def _chances(found: Floats, start: Chances) -> Chances:
    confidence, size, hits = found[0], found[1], found[2:]

    def surprise(values: Floats) -> float:
        real, misfit = real_and_misfit(confidence, size, Chances(*values))
        chance = (real * fits(misfit, 0)).clip(1e-9, 1 - 1e-9)
        return -float(np.mean(hits * np.log(chance) + (1 - hits) * np.log1p(-chance)))

    chances = Chances(*optimize.minimize(surprise, start, method="L-BFGS-B").x.tolist())
    return chances._replace(misfit=abs(chances.misfit))


def fitted(detectors: Sequence[Detector], start: Fit = START) -> Fit:
    """The chances by likelihood, and then the costs by least squares. The errors stay as they start."""
    fit = start._replace(chances=_chances(np.hstack([each.found for each in detectors]), start.chances))
    cases = [case for each in detectors for case in each.cases.values()]

    # Labels show a larger loss less exactly. Weights from the labels themselves would favour those that came out low.
    deviations = np.array([0.02 + abs(estimate(case, START)) / 10 for case in cases])

    def misses(values: Floats) -> Floats:
        tried = fit._replace(costs=Costs(*values))
        over = np.array([estimate(case, tried) - case.loss for case in cases])
        return np.asarray(np.where(over < 0, _UNDERSTATED, 1) * over / deviations)

    return fit._replace(costs=Costs(*optimize.least_squares(misses, start.costs, ftol=1e-3).x.tolist()))


def fitted_errors(cases: Sequence[tuple[Case, Fit]]) -> Errors:
    """Those with the best interval score on draws of the images. Each fit did not see its case's model."""
    random, draws = np.random.default_rng(0), []
    for case, fit in cases:
        parts = parts_of_ap(case.objects, fit.chances, fit.costs)
        by_image = np.array([np.bincount(case.objects.image, part, case.images) for part in parts])
        draws += [(100 * case.loss, by_image[:, random.integers(case.images, size=size)]) for size in _DRAWS]

    def score(errors: Errors) -> float:
        total = 0.0
        for truth, (before, after, at_stake) in draws:
            credit = Credit("AP", before, after, np.arange(len(before)), at_stake, **errors._asdict())
            loss = estimated(credit, DEFAULT_MAX_LOSS)
            assert loss
            # Winkler's, which is least for an interval that each end misses once in twenty.
            total += loss.high - loss.low + 20 * max(loss.low - truth, truth - loss.high, 0)
        return total

    return min((Errors(*values) for values in product(*_ERRORS_TRIED)), key=score)
