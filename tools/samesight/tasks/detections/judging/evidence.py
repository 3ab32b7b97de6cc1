"""From single detections to the whole set: are there more outliers, ties or large errors than the noise explains?"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.statistics import allowance, chance, samples, too_many
from samesight.core.tolerances import FALSE_ALARM
from samesight.core.words import count_of, tally
from samesight.tasks.detections.judging.outcomes import HARMLESS, Outcomes
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.samples import NAMED_GROUPS, Samples
from samesight.tasks.detections.judging.scatter import Scatter

# Rounding makes some images this many times as noisy as others, at most.
_MOST_UNEVEN = 40
_FEWEST_UNEVEN, _STILL_SHARE, _NOISY_SHARE = 3, 0.15, 0.3
# A quantised network's scores repeat, and two runs of one can be equal in some images and apart in others.
_DISTINCT_SHARE = 0.9
_WEAK_CLASS_RATE = 0.3


class Evidence:
    def __init__(
        self, pairs: Pairs, outcomes: Outcomes, rules: Rules, scatter: Scatter, own: Samples
    ) -> None:
        self._pairs, self._outcomes, self._rules, self._scatter, self._samples = (
            pairs,
            outcomes,
            rules,
            scatter,
            own,
        )
        self._weights = own.weights
        self.total = len(outcomes.difference)
        self.differs = ~outcomes.among("", *HARMLESS)
        self._lost = outcomes.among("missing", "extra", "other_class") & (
            outcomes.score >= limits.CONFIDENT_SCORE
        )
        noise = scatter.noise
        self.outlier_rate = min(limits.OUTLIER_RATE * min(noise, noise**0.6), limits.MOST_OUTLIERS)
        self._loss_rate = min(limits.LOSS_RATE * max(min(noise, 1), scatter.score), limits.MOST_LOSSES)

    def faults(self) -> list[str]:
        return [*self._outliers(), *self._noise(), *self._ties(), *self._raised_threshold()]

    def measures(self) -> dict[str, float]:
        return {
            "excusable": self._excused(self.outlier_rate),
            "excusable_losses": self._excused(self._loss_rate),
        }

    def _excused(self, rate: float) -> int:
        """In detections, if they are spread over the images."""
        count = samples(self._weights)
        return allowance(count, rate) * self.total // max(count, 1)

    def _outliers(self) -> Iterator[str]:
        tests = (
            (self.differs, self.outlier_rate, "differ"),
            (self._lost, self._loss_rate, "are confident, and missing or new"),
        )
        for events, rate, verb in tests:
            if too_many(events, self._weights, rate):
                excused = self._excused(rate)
                excuse = (
                    f"rounding explains {excused or 'none'}"
                    if excused < events.sum()
                    else "too many for rounding"
                )
                yield (
                    f"{events.sum():,} of {count_of(self.total, 'detection')} {verb} "
                    f"({tally(self._outcomes.difference[events])}); {excuse}."
                )
                return
        yield from self._emptied_images()
        yield from self._lost_classes()
        yield from self._vanished()
        yield from self._weak_classes()
        for events, rate, verb in tests:
            for grouping in self._samples.groupings if events.any() else ():
                # One tie upsets its neighbours too, so outliers come in twos.
                found = statistics.crowded_groups(events, self._weights, grouping, 2 * rate)
                for name, count, size in islice(found, NAMED_GROUPS):
                    yield f"In {name}, {count} of {count_of(size, 'detection')} {verb}."

    def _vanished(self) -> Iterator[str]:
        """However much a port may lose, it loses that all over, and not one size, class or image whole."""
        for rows, side in zip(self._outcomes.rows, ("reference", "candidate"), strict=True):
            for grouping in self._samples.groupings if self._scatter.is_noisy and (rows < 0).any() else ():
                found = statistics.stricken_groups(rows < 0, self._weights, grouping)
                for name, count, size in islice(
                    (each for each in found if 2 * each[1] > each[2]), NAMED_GROUPS
                ):
                    yield f"In {name}, the {side} lacks {count} of {count_of(size, 'detection')}."

    def _weak_classes(self) -> Iterator[str]:
        """Detections under the minimum score have no outcome, but a lower threshold would bring them in."""
        (reference, candidate), (first, second) = (
            self._pairs.sides,
            self._pairs.paired[:, ~self._pairs.counted],
        )
        changed = reference.classes[first] != candidate.classes[second]
        scenes = self._samples.scenes[reference.image[first]]
        counts, sizes = np.bincount(scenes, changed), np.bincount(scenes)
        if np.sum(2 * counts > sizes) > allowance(int(np.count_nonzero(sizes)), _WEAK_CLASS_RATE):
            yield f"Under --min-score, {changed.sum():,} of {count_of(len(changed), 'detection')} have another class."

    def _emptied_images(self) -> Iterator[str]:
        scenes = self._samples.scenes
        shared = scenes[self._pairs.sides[0].image[self._pairs.paired[0]]]
        for difference, side in (("missing", "candidate"), ("extra", "reference")):
            emptied = np.setdiff1d(self._samples.scene[self._outcomes.among(difference)], shared)
            seen = len(np.unique(self._samples.scene))
            if len(emptied) > allowance(seen, self.outlier_rate / 4):
                yield f"The {side} has none of the other's detections in {len(emptied)} of {count_of(seen, 'image')}."

    def _lost_classes(self) -> Iterator[str]:
        outcomes, pairs = self._outcomes, self._pairs
        for own, (difference, side) in enumerate((("missing", "candidate"), ("extra", "reference"))):
            rows = np.flatnonzero(outcomes.among(difference, "other_class"))
            classes = pairs.sides[own].classes[outcomes.rows[own, rows]]
            for label in np.setdiff1d(classes[self._lost[rows]], pairs.sides[1 - own].classes).tolist():
                lost = rows[classes == label]
                # Objects, of which near-copies show the same ones again.
                count = round(self._samples.share[lost].sum())
                unlikely = self.outlier_rate ** samples(self._weights[lost]) < FALSE_ALARM
                if count > 1 and (unlikely or not self._scatter.is_noisy):
                    name = self._samples.groupings[0].name(label)
                    yield f"The {side} never finds {name}, which the other side finds {len(lost)} times."

    def _ties(self) -> Iterator[str]:
        outcomes, weights, noisy = self._outcomes, self._weights, self._scatter.is_noisy
        ties, exact = outcomes.among("nms_tie", "nms_overlap", "class_tie"), outcomes.among("nms_tie")
        exact[: len(self._pairs.image)] &= np.equal(*self._pairs.scores)
        if (
            too_many(exact, weights, max(limits.EXACT_TIE_RATE, self.outlier_rate))
            or exact.sum() > self.total / 2
        ):
            yield f"{count_of(exact.sum(), 'box')} moved and kept the very same score, which NMS does not explain."
        elif too_many(ties, weights, limits.TIE_RATE * (1 + noisy)) or weights @ ties > max(
            weights.sum() / 2, 1 + noisy
        ):
            yield (
                f"{ties.sum():,} of {count_of(self.total, 'detection')} differ as if by a near-tie "
                f"({tally(outcomes.difference[ties])}), which is too many for chance."
            )
        near_threshold = outcomes.among("threshold", "top_k")
        near_threshold &= np.abs(outcomes.score - self._rules.min_score) > self._rules.tolerances.bias_score
        lacks = [near_threshold & (rows < 0) for rows in outcomes.rows]
        counts = [samples(weights[own]) for own in lacks]
        # A quantiser that clips lowers every score a little, and so takes more across the threshold than it brings.
        if not noisy and chance(max(counts), sum(counts), 0.75) < FALSE_ALARM:
            yield (
                f"{count_of(lacks[1].sum(), 'detection')} fell below the score threshold in the port, "
                f"and {lacks[0].sum() or 'none'} rose above it."
            )

    def _raised_threshold(self) -> Iterator[str]:
        """Few detections lie between two thresholds, so they would pass for outliers."""
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            side, other = self._pairs.sides[index], self._pairs.sides[1 - index]
            if not other.finite.any():
                continue
            lowest = other.scores[other.finite].min()
            alone = self._pairs.alone[index]
            scores, shares = side.scores[alone], self._samples.image_shares[side.image[alone]]
            # However noisy a port is, each of the lowest scores is as likely to be on its side as on the other.
            for part, rate in (
                (limits.USUAL / 2, limits.WEAK_LOSS_RATE),
                (limits.USUAL / 2 / max(self._scatter.score, 1), 0.5),
            ):
                at_the_cut = self._rules.scores_close(scores, self._rules.min_score, part)
                at_the_cut |= self._rules.scores_close(scores, lowest, part)
                below = (scores < lowest) & ~at_the_cut
                if rate ** samples(shares[below]) < FALSE_ALARM:
                    yield (
                        f"The {names[1]} has no score under {lowest:.3g}, "
                        f"and lacks {count_of(below.sum(), 'detection')} that the {names[0]} has there."
                    )
                    break

    def _noise(self) -> Iterator[str]:
        pairs, scatter = self._pairs, self._scatter
        matters = np.abs(np.subtract(*pairs.scores)) > limits.SCORE_FLOOR
        errors = {
            "boxes": pairs.box_error(self._rules._replace(tolerances=scatter.usual)),
            "scores": np.minimum(
                np.abs(scatter.logit_change) / scatter.usual.logit, np.where(matters, np.inf, 1)
            ),
            "masks": np.minimum(pairs.mask_error, 1e6) / (1 if scatter.is_noisy else limits.USUAL),
        }
        for what, error in errors.items():
            known = np.flatnonzero(pairs.comparable & ~np.isnan(error))
            unusual = error[known] > 1
            if too_many(unusual, self._weights[known], limits.UNUSUAL_RATE):
                yield f"{unusual.sum():,} of {len(known):,} {what} changed by more than rounding usually does."
                continue
            for name, _ in self._samples.outlying(error[known], 1.0, 1.0, known):
                yield f"In {name}, the {what} changed far more than elsewhere."
        yield from self._uneven(
            matters | (pairs.box_move > self._rules.tolerances.bias_pixels * self._rules.pixel)
        )

    def _uneven(self, matters: Array) -> Iterator[str]:
        """Rounding leaves no image untouched, as a resize does those that have the right size."""
        pairs, scatter = self._pairs, self._scatter
        scenes = self._samples.scene[: len(pairs.image)]
        rows = pairs.comparable
        moves = pairs.box_move / scatter.extent.mean(axis=1) / limits.MEDIAN_BOX_NOISE
        changes = np.fmax(moves, np.abs(scatter.logit_change) / limits.MEDIAN_LOGIT_NOISE)
        by_scene = statistics.medians_by(changes[rows], scenes[rows])
        still, noisy = (
            max(_FEWEST_UNEVEN, round(share * len(by_scene))) for share in (_STILL_SHARE, _NOISY_SHARE)
        )
        if len(by_scene) < still + noisy or all(lie_on_a_grid(side.scores) for side in pairs.sides):
            return
        # NMS's jump in an image's only detection is no sign of its noise.
        is_shared = np.unique(scenes[rows], return_counts=True)[1] > 1
        least, most = np.sort(by_scene)[still - 1], np.sort(by_scene * is_shared)[-noisy]
        if most > max(_MOST_UNEVEN * least, 1) and matters.mean() > _NOISY_SHARE / 2:
            yield (
                f"{np.sum(by_scene >= most)} images differ over {_MOST_UNEVEN} times as much as "
                f"{np.sum(by_scene * _MOST_UNEVEN < most)} others, where rounding would be spread evenly."
            )


def lie_on_a_grid(scores: Floats) -> bool:
    unsaturated = scores[scores < 0.99]
    return len(np.unique(unsaturated)) < _DISTINCT_SHARE * len(unsaturated)
