"""Differences that go one way, in the whole set or in a group."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.tasks.detections.boxes import are_rotated, centres
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.samples import Samples
from samesight.tasks.detections.judging.scatter import Scatter

# In standard deviations: what one image's rounding cannot reach, and what a group's cannot.
_EVIDENT, _IN_A_GROUP = 8, 3


class _Offset(NamedTuple):
    """A signed error of each pair, NaN where it has none, with words for a positive and a negative one."""

    values: Floats
    along: Floats
    """What a fault's error would be a smooth function of."""
    units: Floats
    floor: float
    sentence: str
    directions: tuple[str, str]
    clipping: float = limits.ROUNDING_BIAS
    """How many standard deviations a quantiser may add."""

    def say(self, value: float) -> str:
        return self.sentence.format(abs(value), self.directions[value < 0])


class Biases:
    def __init__(
        self, pairs: Pairs, rules: Rules, scatter: Scatter, samples: Samples, patches: Indices
    ) -> None:
        self._patches = patches
        self._pairs, self._rules, self._scatter, self._samples = pairs, rules, scatter, samples

    def faults(self) -> Iterator[str]:
        said = set()
        for offset in self._offsets():
            known = np.flatnonzero(self._pairs.comparable & np.isfinite(offset.values))
            values = offset.values[known]
            # The same offset is measured in two units; one sentence on it is enough.
            subject = (offset.sentence.split()[0], offset.directions)
            if subject in said or not (np.abs(values) > offset.floor).any():
                continue
            deviation, bar = self._bar(offset)
            evident = max(_EVIDENT * deviation, 2 * bar) if self._scatter.is_known else np.inf
            overall = statistics.bias(values, self._patches[known], offset.floor, bar, evident)
            if overall is not None:
                said.add(subject)
                yield f"On the whole, {offset.say(overall)}."
                continue
            least = max(2 * offset.floor, max(_IN_A_GROUP * deviation, 1.5 * bar) * self._scatter.is_noisy)
            for sign in (1, -1):
                for name, median in self._samples.outlying(sign * values, offset.units[known], least, known):
                    said.add(subject)
                    yield f"In {name}, {offset.say(sign * median)}."

    def detectable_shift(self) -> float:
        rows = np.flatnonzero(self._scatter.rows if self._scatter.rows.any() else self._pairs.comparable)
        return self._rules.pixel * max(
            statistics.detectable_bias(own.values[rows], self._patches[rows], own.floor, self._bar(own)[1])
            for own in map(self._shift, (0, 1))
        )

    def _bar(self, offset: _Offset) -> tuple[float, float]:
        """The standard deviation of the random part, and the bias that rounding can have with it."""
        deviation = statistics.DEVIATION_OF_MEDIAN * self._scatter.residual(offset.values, offset.along)
        noisy = np.interp(self._scatter.noise, [1, limits.QUIET], [limits.ROUNDING_BIAS, offset.clipping])
        return deviation, float(noisy * deviation)

    def _shift(self, axis: int) -> _Offset:
        pairs, rules = self._pairs, self._rules
        return _Offset(
            pairs.shift[:, axis] / rules.pixel,
            centres(pairs.middle)[:, axis],
            rules.box_slack(pairs.middle)[:, axis],
            rules.tolerances.bias_pixels,
            "boxes are {:.3g} px {}",
            (("to the right", "to the left"), ("lower", "higher"))[axis],
        )

    def _offsets(self) -> Iterator[_Offset]:
        pairs, tolerances, extent = self._pairs, self._rules.tolerances, self._scatter.extent
        floor, ones, clipping = (
            tolerances.bias_pixels,
            np.ones(len(pairs.image)),
            limits.CLIPPING_BIAS_OF_SIZES,
        )
        for axis, growths in enumerate([("wider", "narrower"), ("taller", "shorter")]):
            yield (shift := self._shift(axis))
            growth, side, slack = pairs.growth[:, axis], extent[:, axis], shift.units
            yield _Offset(
                growth / self._rules.pixel, side, slack, 2 * floor, shift.sentence, growths, clipping
            )
            sentence = "boxes are {:.1%} {}"
            yield _Offset(
                growth / side, side, slack / side, tolerances.bias_of_size, sentence, growths, clipping
            )
            yield shift._replace(values=pairs.mask_shift[:, axis], sentence="masks are {:.3g} px {}")
        if are_rotated(pairs.middle):
            turn = np.degrees(pairs.boxes[1][:, 4] - pairs.boxes[0][:, 4])
            units, ways = (
                self._rules.box_slack(pairs.middle).max(1) / extent.max(1),
                ("clockwise", "anticlockwise"),
            )
            sentence = "boxes are turned {:.3g} degrees {}"
            yield _Offset(turn, extent.max(1), units, tolerances.bias_degrees, sentence, ways)
        sentence = "masks' edges are {:.3g} px further {}"
        yield _Offset(pairs.mask_growth, extent.mean(1), ones, floor, sentence, ("out", "in"), clipping)
        scores, change = np.add(*pairs.scores) / 2, self._scatter.score_change
        ways, clipping = ("higher", "lower"), limits.CLIPPING_BIAS_OF_SCORES
        # Scores in the middle of the range move most.
        units = np.clip(scores * (1 - scores), tolerances.score, None)
        yield _Offset(change, scores, units, tolerances.bias_score, "scores are {:.3g} {}", ways, clipping)
        sentence = "scores are {:.3g} {} in the logit"
        yield _Offset(
            self._scatter.logit_change, scores, ones, tolerances.bias_logit, sentence, ways, clipping
        )
