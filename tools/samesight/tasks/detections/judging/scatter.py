"""The noise that paired detections show, and the tolerances that follow from it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import tolerances as limits
from samesight.core.noise import Noise
from samesight.core.statistics import logit, residual_noise
from samesight.core.tolerances import Tolerances, tolerances_at
from samesight.tasks.detections.boxes import sizes
from samesight.tasks.detections.judging.pairing import Pairs

# The worst of a box's four edges moves by this many times the change of its width.
_EDGE_OF_GROWTH = 1.5
# Rounding inside a network moves both boxes and scores. One may be this many times as noisy as the other.
_MOST_LOPSIDED = 30
# A network may be this many times as sensitive as the noise says, before the tolerances stop following it.
_MARGIN = 2
# Large noise has a lighter tail than small, in which most outliers are NMS's jumps.
_LIGHTER_TAIL = 1.6
_MOST_MASK_CHANGE = 0.5
_ENOUGH = 30_000
# No quantised port that is fit to use has noisier scores, and few such boxes. More needs int8 to be stated.
_MOST_UNSTATED, _MOST_UNSTATED_BOX = 9, 12
# Scores that are noisier than they may be must mostly stay within this part of the tolerance.
_HELD_BACK = 0.4
# This many scores of one value are a range's top. Where nearly all are, they are no longer scores.
_FEWEST_CLIPPED, _CLIPPED_SHARE, _MOST_CLIPPED, _CLIPPED_BY = 3, 0.04, 0.8, 0.07


class Scatter:
    """`box` and `score` are the random part of the differences, which a fault hardly adds to."""

    def __init__(self, pairs: Pairs, distinct: Array, noise: Noise, pixel: float) -> None:
        """distinct: for each pair, whether its image is the first of its near-copies."""
        self._pairs, self._pixel = pairs, pixel
        rows = pairs.comparable & distinct
        self.rows = rows & np.isin(pairs.image, np.unique(pairs.image[rows])[:: rows.sum() // _ENOUGH + 1])
        """The pairs that show the noise."""
        self.extent: Floats = np.maximum(np.abs(sizes(pairs.middle)), pixel)
        self.is_known = rows.sum() >= limits.FEWEST_FOR_NOISE
        whole_box = self._median(pairs.box_move / self.extent.mean(axis=1)) / limits.MEDIAN_BOX_NOISE
        self.tops = _tops(pairs) if noise.may_be_quantised and whole_box > limits.QUIET else np.empty(0)
        """The scores at which a quantiser's ranges end."""
        clipped = self.clipped(pairs)
        self.score_change: Floats = np.where(clipped, np.nan, pairs.scores[1] - pairs.scores[0])
        self.logit_change = np.where(clipped, np.nan, _logit_change(*pairs.scores, Tolerances.bias_score))
        whole_score = self._median(np.abs(self.logit_change)) / limits.MEDIAN_LOGIT_NOISE
        self.size = max(whole_box, whole_score)
        """Of all the differences, in the unit of `Noise`."""
        box, score, most = whole_box, whole_score, _MARGIN * max(noise.scale, 4 * noise.open_ended)
        if self.is_known:
            growths = (
                self.residual(pairs.growth[:, axis] / side, side) for axis, side in enumerate(self.extent.T)
            )
            box = min(box, _EDGE_OF_GROWTH * np.mean([*growths]) / limits.MEDIAN_BOX_NOISE)
            score = min(
                score, self.residual(self.logit_change, np.add(*pairs.scores)) / limits.MEDIAN_LOGIT_NOISE
            )
            most = np.inf if noise.open_ended else most
        box = score if pairs.boxless else box
        self.box = float(min(box, _MOST_LOPSIDED * score + 1, most))
        most = most if noise.precision == "int8" else min(most, max(_MOST_UNSTATED, _MARGIN * noise.scale))
        self.score = float(min(score, _MOST_LOPSIDED * box + 1, most))
        self._is_held_back = score > most
        self.needs_a_quantiser = noise.is_unstated and self.box > _MOST_UNSTATED_BOX
        self._least = min(noise.scale, 1)
        # A few boxes that moved while their scores did not are no evidence of noise.
        self.noise = max(
            self.box if self.is_known else min(self.box, _MOST_LOPSIDED * self.score), self.score
        )
        self.is_noisy = self.noise > limits.QUIET

    def clipped(self, pairs: Pairs) -> Array:
        """The pairs in which a score has met the top of a quantiser's range, and so says nothing."""
        return np.isin(np.minimum(*pairs.scores), self.tops)

    def residual(self, errors: Floats, along: Floats) -> float:
        rows = self.rows & np.isfinite(errors)
        return residual_noise(errors[rows], along[rows])

    @cached_property
    def tolerances(self) -> Tolerances:
        least = max(self._least, limits.LEAST_SCALE)
        box, score = (max(least, min(own, 1), own / _LIGHTER_TAIL) for own in (self.box, self.score))
        floors = Tolerances()
        return replace(
            floors,
            box_pixels=floors.box_pixels + self._steps(),
            box_of_size=min(floors.box_of_size * box, limits.MOST_BOX_CHANGE),
            box_of_coordinate=floors.box_of_coordinate * min(box, 1),
            logit=floors.logit * score,
            score=floors.score * min(score, 2),
            mask_pixels=floors.mask_pixels * max(box, score),
            mask_of_area=min(floors.mask_of_area * max(box, score), _MOST_MASK_CHANGE),
            overlap=floors.overlap * min(box, 8),
        )

    @cached_property
    def usual(self) -> Tolerances:
        """What most errors stay within. Unlike the tolerances, it follows a fine precision down to the floors."""
        if self._least >= limits.LEAST_SCALE:
            own, part = self.tolerances, 1 if self.is_noisy else limits.USUAL
            boxes = {
                name: getattr(own, name) * part for name in ("box_of_size", "box_of_coordinate", "box_pixels")
            }
            return replace(
                own, logit=own.logit * (_HELD_BACK if self._is_held_back and self.is_noisy else part), **boxes
            )
        return replace(tolerances_at(_MARGIN * self._least * limits.USUAL), box_pixels=Tolerances.bias_pixels)

    def _steps(self) -> float:
        """A quantised output moves small boxes as far as large ones."""
        small = self.extent.mean(axis=1) <= (np.median(self.extent) if self.is_noisy else 0)
        growth = np.where(small, np.abs(self._pairs.growth).mean(axis=1), np.nan)
        return 3 * self._median(growth) / self._pixel * (self.box > limits.QUIET)

    def _median(self, values: Floats) -> float:
        known = values[self.rows & ~np.isnan(values)]
        return float(np.median(known)) if len(known) else 0.0


def _tops(pairs: Pairs) -> Floats:
    lower, higher = np.minimum(*pairs.scores), np.maximum(*pairs.scores)
    values, value, counts = np.unique(lower, return_inverse=True, return_counts=True)
    # Steps of a coarse grid repeat too, but the other side then stays near.
    far = np.bincount(value, higher - lower > _CLIPPED_BY)
    many = (counts >= 3 * _CLIPPED_SHARE * len(lower)) | (counts >= _CLIPPED_SHARE * len(lower)) & (
        2 * far >= counts
    )
    tops = many & (far >= _FEWEST_CLIPPED)
    return np.asarray(values[tops & (counts[tops].sum() <= _MOST_CLIPPED * len(lower))])


def _logit_change(reference: Floats, candidate: Floats, coarsest_step: float) -> Floats:
    """The change of each score's logit; NaN where the score is too near 1 for its last digits to show it.

    Rounding inside the network hardly moves the most confident scores, so what they do move by is the step in
    which the scores were stored.
    """
    if not len(reference):
        return np.empty(0)
    lower, higher = np.minimum(reference, candidate), np.maximum(reference, candidate)
    step = np.quantile((higher - lower)[higher >= np.quantile(higher, 0.75)], 0.75, method="higher")
    # Stored scores that all saturate at 1 hide their step, but the next value down bounds it.
    below_one = [1 - side[side < 1].max() for side in (reference, candidate) if side.min() < 1 <= side.max()]
    gaps = [np.diff(np.unique(side[side > 0.5])) for side in (reference, candidate)]
    step = min(step, max(own.min(initial=coarsest_step) for own in gaps))
    step = min(max(step, 1e-6, *below_one), coarsest_step)
    saturated = (higher >= 1) & (1 - lower <= coarsest_step)
    return np.where((1 - lower > 10 * step) & ~saturated, logit(candidate) - logit(reference), np.nan)
