"""From single keypoints to the whole set: differences that go one way, or that are too many for the noise."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.findings import Weighing
from samesight.core.pixels import shift_words
from samesight.core.scenes import weights_of
from samesight.core.statistics import Grouping, too_many
from samesight.core.tolerances import Tolerances
from samesight.core.words import count_of
from samesight.tasks.detections.pose.changes import PointChanges
from samesight.tasks.detections.pose.skeletons import DEFAULT_SIGMA

_GROWTHS = (("wider", "narrower"), ("taller", "shorter"))
_NAMED_POINTS = 3
# The share of points that may jump at noise of scale 1, and at any. One object's points count as this many samples.
_JUMP_RATE, _MOST_JUMPS, _SAMPLES_OF_AN_OBJECT = 0.04, 0.3, 4
# In standard deviations of one point: what one image's rounding cannot reach, the bias that rounded weights may give
# one kind of point, and the one that a quantiser's clipping may give to sizes and scores.
_EVIDENT, _OF_ONE_POINT, _CLIPPING = 8, 2, 1
_CLIPPED_SCORE = 0.05
# In standard errors, for the chance of a false alarm that each test takes.
_BEYOND_CHANCE = 3.5
_MOST_SAMPLED = 30_000


def of_nan(weighing: Weighing, broken: Sequence[int], unit: str) -> None:
    """broken: how many objects on each side have keypoints that are not finite."""
    if all(broken):
        weighing.doubts.append("Both sides have keypoints that are not finite. Fix the reference first.")
    elif any(broken):
        side = "reference" if broken[0] else "candidate"
        weighing.faults.append(f"The {side} has NaN or infinite keypoints in {count_of(sum(broken), unit)}.")


def conclude(weighing: Weighing, changes: PointChanges, scenes: Indices) -> bool:
    """Adds what the keypoints show, but for the number of objects that differ. Gives whether they all lean one way.

    scenes: each object's.
    """
    if not changes.judged.any():
        return False
    found = PointFaults(changes, scenes)
    weighing.faults += found.faults()
    if not changes.skeleton.is_coco:
        count = len(changes.skeleton.sigmas)
        weighing.notes.append(
            f"OKS takes a sigma of {DEFAULT_SIGMA} for each of {count_of(count, 'keypoint')}."
        )
    if changes.scored[0] != changes.scored[1]:
        side = "reference" if changes.scored[0] else "candidate"
        weighing.notes.append(f"Only the {side}'s keypoints have scores, so those were not compared.")
    return bool(found.biases)


class PointFaults:
    def __init__(self, changes: PointChanges, scenes: Indices) -> None:
        self._changes, self._scenes = changes, scenes
        self._middle = (changes.points[0][..., :2] + changes.points[1][..., :2]) / 2
        self._weights = weights_of(scenes)
        self.biases = [*self._shifts(), *self._growths()]

    def faults(self) -> list[str]:
        """The first account that fits, since each later one follows from it too."""
        places = [*self._exchanged()] or self.biases or [*self._jumps()]
        places = places or [*islice(self._single_points(), _NAMED_POINTS)] or [*self._noise("places")]
        return places + ([*self._scores()] or [*self._noise("scores")])

    def _exchanged(self) -> Iterator[str]:
        changes, mirror = self._changes, self._changes.skeleton.mirror
        twins = changes.compared & changes.compared[:, mirror] & (mirror != np.arange(len(mirror)))
        crossed = np.linalg.norm(changes.points[0][..., :2] - changes.points[1][:, mirror, :2], axis=2)
        exchanged = 2 * (crossed * twins).sum(axis=1) < (changes.distances * twins).sum(axis=1)
        rows = twins.any(axis=1)
        if 2 * exchanged.sum() > rows.sum() and too_many(exchanged[rows], self._weights[rows], 0.15):
            yield f"Left and right are exchanged in {exchanged.sum():,} of {count_of(rows.sum(), 'skeleton')}."

    def _deviation(self, errors: Floats, along: Floats) -> float:
        """Of the part of single points' errors that is no smooth function of `along`."""
        rows = self._changes.compared
        step = rows.sum() // _MOST_SAMPLED + 1
        return statistics.DEVIATION_OF_MEDIAN * statistics.residual_noise(
            errors[rows][::step], along[rows][::step]
        )

    def _bias(self, values: Floats, floor: float, deviation: float, part: float) -> float | None:
        """values: one for each object, or NaN. part: how many deviations rounding may add to all of them."""
        known, bar = ~np.isnan(values), part * deviation
        is_known = self._changes.compared.sum() >= limits.FEWEST_FOR_NOISE and not self._changes.is_noisy
        evident = max(_EVIDENT * deviation, 2 * bar) if is_known else math.inf
        return statistics.bias(values[known], self._scenes[known], floor, bar, evident)

    def _shifts(self) -> Iterator[str]:
        changes = self._changes
        for axis, way in enumerate(np.eye(2)):
            moves = changes.moves[..., axis] / changes.pixel
            deviation = self._deviation(moves, self._middle[..., axis])
            typical = _medians(moves, changes.compared, _SAMPLES_OF_AN_OBJECT)
            if shift := self._bias(typical, Tolerances.bias_pixels, deviation, limits.ROUNDING_BIAS):
                yield f"On the whole, keypoints are {shift_words(shift * way)}."

    def _spread(self, errors: Floats, along: Floats, floor: float) -> float:
        """The slope of the errors, from how they differ between the halves of each object. 0 if that is no bias."""
        changes = self._changes
        middles = _medians(along, changes.compared, _SAMPLES_OF_AN_OBJECT)[:, None]
        halves = changes.compared & (along < middles), changes.compared & (along > middles)
        growth, span = (_medians(own, halves[1]) - _medians(own, halves[0]) for own in (errors, along))
        part = _CLIPPING if changes.is_noisy else limits.ROUNDING_BIAS
        if self._bias(growth, floor, self._deviation(errors, along), part):
            return float(np.nanmedian(growth / span))
        return 0.0

    def _growths(self) -> Iterator[str]:
        changes = self._changes
        for axis, ways in enumerate(_GROWTHS):
            floor = Tolerances.bias_pixels * changes.pixel
            share = self._spread(changes.moves[..., axis], self._middle[..., axis], floor)
            if abs(share) > Tolerances.bias_of_size:
                # That is a part of the mean of the two sides' sizes.
                share /= max(1 - share / 2, 1e-3)
                yield f"On the whole, skeletons are {abs(share):.1%} {ways[share < 0]}."

    def _jumps(self) -> Iterator[str]:
        changes = self._changes
        # Objects that differ as a whole are counted as such.
        counted = changes.counted & ~changes.differs[:, None]
        rows, _ = np.nonzero(counted)
        weights = (self._weights * np.minimum(_SAMPLES_OF_AN_OBJECT / counted.sum(axis=1).clip(1), 1))[rows]
        rate = min(_JUMP_RATE * min(changes.noise, changes.noise**0.75), _MOST_JUMPS)
        if too_many(jumped := changes.jumped[counted], weights, rate):
            yield f"{jumped.sum():,} of {count_of(len(rows), 'keypoint')} jumped, which is too many for rounding."
            return
        rows, points = np.nonzero(changes.counted)
        by_point = Grouping(points, changes.skeleton.name)
        found = statistics.stricken_groups(changes.jumped[changes.counted], self._weights[rows], by_point)
        for name, count, size in islice((each for each in found if 2 * each[1] > each[2]), _NAMED_POINTS):
            yield f"In {count:,} of {count_of(size, 'skeleton')}, {name} jumped."

    def _single_points(self) -> Iterator[str]:
        changes = self._changes
        for axis, way in enumerate(np.eye(2)):
            moves = changes.moves[..., axis] / changes.pixel
            bar = _OF_ONE_POINT * self._deviation(moves, self._middle[..., axis])
            for point, rows in enumerate(changes.compared.T):
                # Among so many tests, a few values would be alike by chance, as steps of one heatmap are.
                if len(np.unique(self._scenes[rows])) < limits.FEWEST_FOR_NOISE:
                    continue
                if shift := statistics.bias(
                    moves[rows, point], self._scenes[rows], 2 * Tolerances.bias_pixels, bar
                ):
                    yield f"On the whole, {changes.skeleton.name(point)} is {shift_words(shift * way)}."

    def _scores(self) -> Iterator[str]:
        changes = self._changes
        deviation = self._deviation(changes.score_changes, np.add(*changes.scores))
        floor, part = (
            (_CLIPPED_SCORE, _CLIPPING) if changes.is_noisy else (Tolerances.bias_score, limits.ROUNDING_BIAS)
        )
        typical = _medians(changes.score_changes, changes.compared, _SAMPLES_OF_AN_OBJECT)
        if change := self._bias(typical, floor, deviation, part):
            yield f"On the whole, keypoints' scores are {abs(change):.3g} {'higher' if change > 0 else 'lower'}."
        elif slope := self._spread(changes.score_changes, np.add(*changes.scores) / 2, floor):
            yield f"On the whole, keypoints' scores lie {'further apart' if slope > 0 else 'closer together'}."

    def _noise(self, what: str) -> Iterator[str]:
        changes = self._changes
        rows = changes.compared.any(axis=1)
        # Scores follow the height of a peak, which is less steady than its place.
        noise = (changes.move_noise if what == "places" else changes.score_noise / 2)[rows]
        if len(scenes := np.unique(self._scenes[rows], return_inverse=True)[1]) and scenes.max() > 1:
            means = np.bincount(scenes, noise) / np.bincount(scenes)
            if means.mean() - _BEYOND_CHANCE * means.std(ddof=1) / math.sqrt(len(means)) > changes.most_noise:
                yield f"The keypoints' {what} changed by more than rounding does."


def _medians(values: Floats, chosen: Array, fewest: int = 1) -> Floats:
    """Of each row's chosen values. NaN with fewer than `fewest`, where rows are as long as that."""
    ordered, counts = np.sort(np.where(chosen, values, np.inf), axis=1), chosen.sum(axis=1)
    rows = np.arange(len(values))
    middle = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return np.where(counts >= min(fewest, values.shape[1]), middle, np.nan)
