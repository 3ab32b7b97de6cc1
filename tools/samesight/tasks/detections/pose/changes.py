"""How far the keypoints of paired objects differ, and how much of that is beyond their noise."""

from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import tolerances as limits
from samesight.core.noise import Noise
from samesight.tasks.detections.pose.points import SURE, are_finite, are_placed
from samesight.tasks.detections.pose.skeletons import skeleton_of

KEYPOINT_AP = "keypoint AP"
# Noise of scale 1 moves a point by this part of its object's size, and its score by this much, on average.
_MOVE_UNIT, _SCORE_UNIT = 0.004, 0.006
# A point that goes further has jumped to another peak, and counts in the noise as if it went this far.
_MOST_IN_THE_NOISE = 0.05
# Rounding to whole pixels moves a point this far.
_FLOOR_PIXELS = 0.71
# A network may be this many times as sensitive as the noise says.
_MARGIN = 2.5
# Rounding inside a network moves both places and scores. Places may be this many times as noisy.
_MOST_LOPSIDED = 10
# A point may move by a heatmap's cell or two, as a part of its object's size. That grows with this power of the noise.
_LEAST_MOVE, _MOST_MOVE, _MOVE_POWER = 0.04, 0.2, 0.65
_SCORE_OF_NOISE, _LEAST_SCORE_CHANGE, _MOST_SCORE_CHANGE = 0.05, 0.15, 0.6
# Tools that leave out doubtful points do so from 0.5 or less.
_NEVER_LEFT_OUT = 0.6
# Most of an object's points stay within this many times the noise. It takes this many points to show that.
_MOST_DRIFT, _FEWEST_FOR_A_DRIFT = 10, 4
# An object differs if more than this share of its points do.
_MOST_JUMPED = 1 / 3
# A label's own error hides a part of a port's, as if OKS's variances were this many times as large. AP's thresholds
# span only the upper half of OKS, so it falls this many times as fast.
_WITH_LABELS, _AP_OF_OKS = 2.0, 1.4
# Scores above this are flags, percentages or logits.
_HIGHEST_SCORE = 1.5


class Objects(NamedTuple):
    """Paired objects. Each array has a row for each."""

    points: tuple[Floats, Floats]
    """(N, K, 3) on each side."""
    sizes: Floats
    frames: Floats
    """The width and height of its image, or NaN."""
    pixel: float = 1.0
    """The length of a pixel in the points' units."""


class PointChanges:
    """Its arrays are (N, K), or (N,) for those of objects. Nothing in it depends on which side is the reference."""

    def __init__(
        self,
        objects: Objects,
        noise: Noise,
        least_score: float = SURE,
        shown: float = 0,
        sample: "PointChanges | None" = None,
    ) -> None:
        """shown: the noise of the objects' boxes, where they have those. sample: whose tolerances to take."""
        self.sizes, self.pixel = np.maximum(objects.sizes, objects.pixel), objects.pixel
        self.skeleton = skeleton_of(objects.points[0].shape[1])
        finite = [are_finite(side) for side in objects.points]
        self.broken = [np.asarray(~own.all(axis=1)) for own in finite]
        """For each side, the objects that have NaN or infinite values."""
        self.points = [np.where((finite[0] & finite[1])[..., None], side, 0) for side in objects.points]
        placed = [are_placed(side) for side in self.points]
        self.scored, self.scores = _in_common_units(self.points, placed)
        """For each side, whether it has scores, and not just flags; and the scores, from 0 to 1."""
        self.sureness: Floats = np.where(placed[0] | placed[1], np.maximum(*self.scores), 0)
        self.sure: Array = (self.sureness >= least_score) & (self.sureness > 0)
        self.compared: Array = self.sure & placed[0] & placed[1]
        self.moves = np.where(
            self.compared[..., None], _moves(self.points[0], self.points[1], objects.frames), 0
        )
        """(N, K, 2)."""
        self.distances: Floats = np.hypot(*np.moveaxis(self.moves, 2, 0))
        self.score_changes: Floats = np.where(self.compared, self.scores[1] - self.scores[0], 0)
        self.left_out: Array = self.sure & ~self.compared & (self.sureness >= _NEVER_LEFT_OUT)
        self.counted: Array = self.compared | self.left_out
        self.judged: Array = np.asarray(self.counted.any(axis=1))
        self._measure_noise(noise, shown)
        self._apply_tolerances((sample or self).noise)

    def _measure_noise(self, noise: Noise, shown: float) -> None:
        """A common shift, and a gain or offset of the scores, are left out: they would widen their own tolerances."""
        moves, changes = self.moves[self.compared], self.score_changes[self.compared]
        random_moves, random_changes = np.zeros((2, *self.compared.shape))
        if len(changes) >= limits.FEWEST_FOR_NOISE:
            levels = np.add(*self.scores)[self.compared]
            levels -= levels.mean()
            moves = moves - np.median(moves, axis=0)
            changes = (
                changes
                - np.median(changes)
                - levels * (levels @ changes) / max(float(levels @ levels), 1e-30)
            )
        random_moves[self.compared], random_changes[self.compared] = np.hypot(*moves.T), changes
        beyond = np.maximum(random_moves - _FLOOR_PIXELS * self.pixel, 0) / self.sizes[:, None]
        self.move_noise = self._mean(np.minimum(beyond, _MOST_IN_THE_NOISE)) / _MOVE_UNIT
        """Of each object, in the unit of `Noise`."""
        self.score_noise = (
            self._mean(np.minimum(np.abs(random_changes), np.abs(self.score_changes))) / _SCORE_UNIT
        )
        rows = self.compared.any(axis=1)
        places, scores = (
            float(np.median(own[rows])) if rows.any() else 0.0 for own in (self.move_noise, self.score_noise)
        )
        self.size = max(places, scores)
        self.most_noise = np.inf if noise.open_ended else _MARGIN * max(noise.scale, limits.LEAST_SCALE)
        """What rounding can make."""
        saturated = rows.any() and np.median(self.sureness[self.compared]) > 1 - limits.UNLIKELY_FLOOR
        if all(self.scored) and not saturated:
            self.most_noise = min(self.most_noise, _MOST_LOPSIDED * max(scores, shown) + 1)
        if not all(self.scored) and ((self.distances > 0) & (beyond < _LEAST_MOVE)).any():
            # Most peaks stay in their cell under slight noise, and only their scores would show it.
            shown = max(shown, min(noise.scale, 1))
        self.noise: float = min(max(self.size, shown), self.most_noise)
        self.is_noisy = self.noise > limits.QUIET

    def _apply_tolerances(self, noise: float) -> None:
        part = min(_LEAST_MOVE * max(noise, 1) ** _MOVE_POWER, _MOST_MOVE)
        self.moved = self._beyond(part)
        most = np.clip(_SCORE_OF_NOISE * noise, _LEAST_SCORE_CHANGE, _MOST_SCORE_CHANGE)
        self.jumped: Array = self.moved | self.left_out | (np.abs(self.score_changes) > most)
        # One point can jump between two peaks, even where it is the only one that the model is sure of.
        excused = np.maximum(
            _MOST_JUMPED * self.counted.sum(axis=1), int(_MOST_JUMPED * self.counted.shape[1] >= 1)
        )
        self.differs: Array = self.jumped.sum(axis=1) > excused

    def _beyond(self, part: float) -> Array:
        return np.asarray(self.distances > part * self.sizes[:, None] + 2 * _FLOOR_PIXELS * self.pixel)

    def count_drifts(self) -> None:
        """Any point may go to the next cell of a heatmap, but slight noise does not take most of an object's there."""
        far = self._beyond(_MOST_DRIFT * _MOVE_UNIT * max(self.noise, limits.LEAST_SCALE))
        drifted = far.sum(axis=1) >= np.maximum(self.compared.sum(axis=1) // 2 + 1, _FEWEST_FOR_A_DRIFT)
        self.moved |= far & drifted[:, None]
        self.jumped |= self.moved
        self.differs |= drifted

    def _mean(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=1) / np.maximum(self.compared.sum(axis=1), 1))

    def _similarities(self, widened: float) -> Floats:
        variances = widened * (2 * self.skeleton.sigmas * self.sizes[:, None]) ** 2
        return np.asarray(np.exp(-(self.distances**2) / (2 * variances)) * self.compared)

    def oks(self) -> Floats:
        """Between the sides, over the points that count. NaN for an object that has none."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self._similarities(1).sum(axis=1) / self.counted.sum(axis=1))

    def weights(self) -> Floats:
        return np.asarray(self.sureness.clip(0, 1) * self.counted)

    def kept(self) -> Floats:
        """The share of each object's part in keypoint AP that is expected to last."""
        weights = self.weights()
        apart = ((1 - self._similarities(_WITH_LABELS)) * weights).sum(1) / np.maximum(weights.sum(1), 1e-30)
        return np.where(self.broken[1], 0, (1 - _AP_OF_OKS * apart).clip(0))


def _in_common_units(sides: list[Floats], placed: list[Array]) -> tuple[list[bool], list[Floats]]:
    """A side with flags, or with no scores, is as sure as the other. Another unit on one side alone is a fault."""
    scores = [side[..., 2] for side in sides]
    scored = [not (own.any() and np.isin(own, (0, 1, 2)).all()) for own in scores]
    tops = [
        float(np.quantile(own[seen], 0.95)) if seen.any() else 0.0
        for own, seen, real in zip(scores, placed, scored, strict=True)
        if real
    ]
    unit = max(tops) if tops and min(tops) > _HIGHEST_SCORE else 1
    if all(scored):
        return scored, [own / unit for own in scores]
    if any(scored):
        return scored, [scores[scored.index(True)] / unit] * 2
    return scored, [(own > 0).astype(float) for own in scores]


def _moves(first: Floats, second: Floats, frames: Floats) -> Floats:
    """Some tools stop a point at the image's edge, and others let it pass."""
    low, high = np.minimum(first[..., :2], second[..., :2]), np.maximum(first[..., :2], second[..., :2])
    return np.where((high == 0) | (low == frames[:, None]), 0, second[..., :2] - first[..., :2])
