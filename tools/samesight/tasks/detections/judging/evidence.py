"""From single detections to the whole set: look for too many outliers, too much noise, and bias."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.statistics import Grouping, allowance, logit
from samesight.core.words import count_of, tally
from samesight.tasks.detections.boxes import are_rotated, sizes
from samesight.tasks.detections.judging.outcomes import HARMLESS, Outcomes
from samesight.tasks.detections.judging.pairing import Pairs, Rules

_NAMED_GROUPS = 3


class _Offset(NamedTuple):
    """A signed error of each pair, NaN where it has none, with words for a positive and a negative one."""

    values: Floats
    units: Floats
    floor: float
    sentence: str
    directions: tuple[str, str]

    def say(self, value: float) -> str:
        return self.sentence.format(abs(value), self.directions[value < 0])


class Evidence:
    """The tests on a set of detections. `groupings` split the rows of `outcomes`."""

    def __init__(
        self, pairs: Pairs, outcomes: Outcomes, rules: Rules, groupings: Sequence[Grouping], scale: float
    ):
        self._pairs, self._outcomes, self._rules, self._groupings = pairs, outcomes, rules, groupings
        self._comparable = pairs.classes[0] == pairs.classes[1]
        self._over_bf16 = max(scale, 1.0)
        self._logit_change = _logit_change(*pairs.scores, rules.tolerances.bias_score)
        self.total = len(outcomes.difference)
        self.differs = ~outcomes.among("", *HARMLESS)
        self._lost = outcomes.among("missing", "extra", "other_class") & (
            outcomes.score >= limits.CONFIDENT_SCORE
        )
        # How noisy the port is, where 1 is bf16. A fault cannot buy more excuses than its precision allows.
        relative_move = pairs.box_move / np.maximum(sizes(pairs.boxes[0]).mean(axis=1), rules.pixel)
        self.noise = min(
            max(
                self._median(np.abs(self._logit_change)) / limits.MEDIAN_LOGIT_NOISE,
                self._median(relative_move) / limits.MEDIAN_BOX_NOISE,
            ),
            scale,
        )

    def faults(self) -> list[str]:
        return [*self._outliers(), *self._biases(), *self._noise(), *self._ties(), *self._raised_threshold()]

    def measures(self) -> dict[str, float]:
        measures = {
            "noise": self.noise,
            "excusable": allowance(self.total, limits.OUTLIER_RATE * self.noise),
            "excusable_losses": allowance(self.total, limits.LOSS_RATE * self.noise),
        }
        if self._comparable.any():
            floor = self._rules.tolerances.bias_pixels * self._rules.pixel
            measures |= {
                "median_box_error": self._median(self._pairs.box_move),
                "median_score_error": self._median(np.abs(np.subtract(*self._pairs.scores))),
                "detectable_shift": max(
                    statistics.detectable_bias(axis, self._earned(floor, axis))
                    for axis in self._pairs.shift[self._comparable].T
                ),
            }
        return measures

    def _median(self, values: Floats) -> float:
        known = values[self._comparable & ~np.isnan(values)]
        return float(np.median(known)) if len(known) else 0.0

    def _earned(self, floor: float, values: Floats) -> float:
        """int8 ranges from quieter than bf16 to far noisier, so it gets a wider floor only as far as it scatters.

        A common offset adds nothing to the scatter, so a fault cannot widen the floor that it is held to.
        """
        return float(np.clip(statistics.scatter(values), floor / self._over_bf16, floor))

    def _outliers(self) -> Iterator[str]:
        tests = (
            (self.differs, limits.OUTLIER_RATE, "differ"),
            (self._lost, limits.LOSS_RATE, "are confident, and missing or new"),
        )
        for events, rate, verb in tests:
            excused = allowance(self.total, rate * self.noise)
            if events.sum() > excused:
                yield (
                    f"{events.sum():,} of {count_of(self.total, 'detection')} {verb} "
                    f"({tally(self._outcomes.difference[events])}); rounding explains {excused or 'none'}."
                )
                return
        yield from self._lost_classes()
        for events, rate, verb in tests:
            for grouping in self._groupings:
                # One tie upsets its neighbours too, so outliers come in twos.
                found = statistics.crowded_groups(events, grouping, 2 * rate * self.noise)
                for name, count, size in islice(found, _NAMED_GROUPS):
                    yield f"In {name}, {count} of {count_of(size, 'detection')} {verb}."

    def _lost_classes(self) -> Iterator[str]:
        for difference, side, other in (("missing", "candidate", 1), ("extra", "reference", 0)):
            rows = self._outcomes.among(difference, "other_class")
            rows &= ~np.isin(self._outcomes.label, self._pairs.sides[other].classes)
            labels, counts = np.unique(self._outcomes.label[rows], return_counts=True)
            lost = (counts > 1) & np.isin(labels, self._outcomes.label[rows & self._lost])
            for label, count in zip(labels[lost], counts[lost], strict=True):
                name = self._groupings[0].name(int(label))
                yield f"The {side} never finds {name}, which the other side finds {count} times."

    def _ties(self) -> Iterator[str]:
        ties = self._outcomes.among("nms_tie", "nms_overlap", "class_tie")
        exact = self._outcomes.among("nms_tie")[: len(self._comparable)] & np.equal(*self._pairs.scores)
        exact_rate = max(limits.EXACT_TIE_RATE, limits.OUTLIER_RATE * self.noise)
        if exact.sum() > min(allowance(self.total, exact_rate), self.total / 2):
            yield f"{count_of(exact.sum(), 'box')} moved and kept the very same score, which NMS does not explain."
        elif ties.sum() > min(allowance(self.total, limits.TIE_RATE), max(self.total / 2, 1)):
            yield (
                f"{ties.sum():,} of {count_of(self.total, 'detection')} differ as if by a near-tie "
                f"({tally(self._outcomes.difference[ties])}), which is too many for chance."
            )
        near_threshold = self._outcomes.among("threshold", "top_k")
        near_threshold &= (
            np.abs(self._outcomes.score - self._rules.min_score) > self._rules.tolerances.bias_score
        )
        lacks = [int(np.sum(near_threshold & (rows < 0))) for rows in self._outcomes.rows]
        if statistics.chance(max(lacks), sum(lacks), 0.75) < statistics.false_alarm():
            yield (
                f"{count_of(lacks[1], 'detection')} fell below the score threshold in the port, "
                f"and {lacks[0] or 'none'} rose above it."
            )

    def _raised_threshold(self) -> Iterator[str]:
        """Few detections lie between two thresholds, so they would pass for outliers."""
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            side, other = self._pairs.sides[index], self._pairs.sides[1 - index]
            if not other.finite.any():
                continue
            lowest = other.scores[other.finite].min()
            scores = side.scores[self._pairs.alone[index]]
            # However noisy a port is, each of the lowest scores is as likely to be on its side as on the other.
            for noise, rate in ((max(self.noise, 1), limits.WEAK_LOSS_RATE), (1, 0.5)):
                part = noise / self._over_bf16 * limits.USUAL / 2
                at_the_cut = self._rules.scores_close(scores, self._rules.min_score, part)
                at_the_cut |= self._rules.scores_close(scores, lowest, part)
                below = int(np.sum((scores < lowest) & ~at_the_cut))
                if rate**below < statistics.false_alarm():
                    yield (
                        f"The {names[1]} has no score under {lowest:.3g}, "
                        f"and lacks {count_of(below, 'detection')} that the {names[0]} has there."
                    )
                    break

    def _noise(self) -> Iterator[str]:
        errors = {
            "boxes": self._pairs.box_error,
            "scores": np.abs(self._logit_change) / self._rules.tolerances.logit,
            "masks": np.minimum(self._pairs.mask_error, 1e6),
        }
        for what, error in errors.items():
            known = np.flatnonzero(self._comparable & ~np.isnan(error))
            unusual = np.count_nonzero(error[known] > limits.USUAL)
            if unusual > allowance(len(known), limits.UNUSUAL_RATE):
                yield f"{unusual:,} of {len(known):,} {what} changed by more than rounding usually does."
                continue
            for name, _ in self._outlying(error[known], 1.0, limits.USUAL, known):
                yield f"In {name}, the {what} changed far more than elsewhere."

    def _biases(self) -> Iterator[str]:
        said = set()
        for offset in self._offsets():
            known = np.flatnonzero(self._comparable & np.isfinite(offset.values))
            values = offset.values[known]
            # The same offset is measured in two units; one sentence on it is enough.
            subject = (offset.sentence.split()[0], offset.directions)
            if subject in said:
                continue
            if (overall := statistics.bias(values, self._earned(offset.floor, values))) is not None:
                said.add(subject)
                yield f"On the whole, {offset.say(overall)}."
                continue
            for sign in (1, -1):
                for name, median in self._outlying(
                    sign * values, offset.units[known], 2 * offset.floor, known
                ):
                    said.add(subject)
                    yield f"In {name}, {offset.say(sign * median)}."

    def _outlying(
        self, values: Floats, units: Floats | float, floor: float, rows: Array
    ) -> list[tuple[str, float]]:
        """The groups that stand out, from the first way of grouping in which any does."""
        images = self._pairs.image[rows]
        for grouping in self._groupings if (values > floor).any() else ():
            groups = statistics.outlying_groups(values, units, floor, grouping.take(rows), images)
            if found := list(islice(groups, _NAMED_GROUPS)):
                return found
        return []

    def _offsets(self) -> Iterator[_Offset]:
        pairs, tolerances, pixel = self._pairs, self._rules.tolerances, self._rules.pixel
        floor = tolerances.bias_pixels
        ones = np.ones(len(pairs.box_move))
        extent = np.maximum(sizes(pairs.boxes[0]), pixel)
        for axis, (ways, growths) in enumerate(
            [
                (("to the right", "to the left"), ("wider", "narrower")),
                (("lower", "higher"), ("taller", "shorter")),
            ]
        ):
            slack, growth = pairs.slack[:, axis], pairs.growth[:, axis]
            yield _Offset(pairs.shift[:, axis] / pixel, slack, floor, "boxes are {:.3g} px {}", ways)
            yield _Offset(growth / pixel, slack, 2 * floor, "boxes are {:.3g} px {}", growths)
            relative, units = growth / extent[:, axis], slack / extent[:, axis]
            yield _Offset(relative, units, tolerances.bias_of_size, "boxes are {:.1%} {}", growths)
            yield _Offset(pairs.mask_shift[:, axis], slack, max(floor, 0.25), "masks are {:.3g} px {}", ways)
        if are_rotated(pairs.boxes[0]):
            turn, units = (
                np.degrees(pairs.boxes[1][:, 4] - pairs.boxes[0][:, 4]),
                pairs.slack.max(1) / extent.max(1),
            )
            ways = ("clockwise", "anticlockwise")
            yield _Offset(turn, units, tolerances.bias_degrees, "boxes are turned {:.3g} degrees {}", ways)
        yield _Offset(pairs.mask_growth, ones, floor, "masks' edges are {:.3g} px further {}", ("out", "in"))
        ways = ("higher", "lower")
        # Scores in the middle of the range move most.
        units = np.clip(pairs.scores[0] * (1 - pairs.scores[0]), tolerances.score, None)
        yield _Offset(
            pairs.scores[1] - pairs.scores[0], units, tolerances.bias_score, "scores are {:.3g} {}", ways
        )
        yield _Offset(
            self._logit_change, ones, tolerances.bias_logit, "scores are {:.3g} {} in the logit", ways
        )


def _logit_change(reference: Floats, candidate: Floats, coarsest_step: float) -> Floats:
    """The change of each score's logit; NaN where the score is too near 1 for its last digits to show it.

    Rounding inside the network hardly moves the most confident scores, so what they do move by is the step in
    which the scores were stored.
    """
    if not len(reference):
        return np.empty(0)
    confident = reference >= np.quantile(reference, 0.75)
    step = np.quantile(np.abs(candidate - reference)[confident], 0.75, method="higher")
    # Stored scores that all saturate at 1 hide their step, but the next value down bounds it.
    below_one = [1 - side[side < 1].max() for side in (reference, candidate) if side.min() < 1 <= side.max()]
    step = min(max(step, 1e-6, *below_one), coarsest_step)
    saturated = (candidate >= 1) & (1 - reference <= coarsest_step)
    return np.where((1 - reference > 10 * step) & ~saturated, logit(candidate) - logit(reference), np.nan)
