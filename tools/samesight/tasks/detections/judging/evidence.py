"""From single detections to the whole set: are there more outliers or ties than the noise explains?"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from samesight.base.arrays import Array
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.statistics import allowance, chance, samples, too_many
from samesight.core.tolerances import FALSE_ALARM
from samesight.core.words import count_of, tally
from samesight.tasks.detections.judging.census import Census
from samesight.tasks.detections.judging.outcomes import DIFFERENCES, HARMLESS
from samesight.tasks.detections.judging.pairing import Rules
from samesight.tasks.detections.judging.samples import NAMED_GROUPS, Samples
from samesight.tasks.detections.judging.scatter import Scatter
from samesight.tasks.detections.judging.survey import Survey

_WEAK_CLASS_RATE = 0.3


class Evidence:
    """Of every detection that counts, in whatever block."""

    def __init__(self, census: Census, survey: Survey, rules: Rules, scatter: Scatter, own: Samples) -> None:
        self._census, self._survey, self._rules, self._scatter = census, survey, rules, scatter
        self._samples, self._weights = own, own.weights
        self.total = len(census.difference)
        self.differs = ~census.among("", *HARMLESS)
        self._lost = census.among("missing", "extra", "other_class") & census.is_confident
        noise = scatter.noise
        self.outlier_rate = min(limits.OUTLIER_RATE * min(noise, noise**0.6), limits.MOST_OUTLIERS)
        self._loss_rate = min(limits.LOSS_RATE * max(min(noise, 1), scatter.score), limits.MOST_LOSSES)

    def measures(self) -> dict[str, float]:
        return {
            "excusable": self._excused(self.outlier_rate),
            "excusable_losses": self._excused(self._loss_rate),
        }

    def _excused(self, rate: float) -> int:
        """In detections, if they are spread over the images."""
        count = samples(self._weights)
        return allowance(count, rate) * self.total // max(count, 1)

    def _tally(self, events: Array) -> str:
        return tally(map(DIFFERENCES.__getitem__, self._census.difference[events].tobytes()))

    def outliers(self) -> Iterator[str]:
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
                    f"({self._tally(events)}); {excuse}."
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
        for lacks, side in zip(self._census.lacks, ("reference", "candidate"), strict=True):
            for grouping in self._samples.groupings if self._scatter.is_noisy and lacks.any() else ():
                found = statistics.stricken_groups(lacks, self._weights, grouping)
                for name, count, size in islice(
                    (each for each in found if 2 * each[1] > each[2]), NAMED_GROUPS
                ):
                    yield f"In {name}, the {side} lacks {count} of {count_of(size, 'detection')}."

    def _weak_classes(self) -> Iterator[str]:
        """Detections under the minimum score have no outcome, but a lower threshold would bring them in."""
        scenes, (every, changed) = self._survey.scenes[self._census.places], self._census.weak_pairs
        counts, sizes = np.bincount(scenes, changed), np.bincount(scenes, every)
        if np.sum(2 * counts > sizes) > allowance(int(np.count_nonzero(sizes)), _WEAK_CLASS_RATE):
            yield f"Under --min-score, {changed.sum():,} of {count_of(every.sum(), 'detection')} have another class."

    def _emptied_images(self) -> Iterator[str]:
        census = self._census
        scenes = self._survey.scenes[census.places]
        seen = len(np.unique(scenes[census.tallies.any(axis=0)]))
        for difference, side in (("missing", "candidate"), ("extra", "reference")):
            emptied = np.setdiff1d(self._samples.scene[census.among(difference)], scenes[census.has_pairs])
            if len(emptied) > allowance(seen, self.outlier_rate / 4):
                yield f"The {side} has none of the other's detections in {len(emptied)} of {count_of(seen, 'image')}."

    def _lost_classes(self) -> Iterator[str]:
        for own, (difference, side) in enumerate((("missing", "candidate"), ("extra", "reference"))):
            rows = np.flatnonzero(self._census.among(difference, "other_class"))
            classes = self._census.classes[own, rows]
            for label in np.setdiff1d(classes[self._lost[rows]], self._survey.classes[1 - own]).tolist():
                lost = rows[classes == label]
                # Objects, of which near-copies show the same ones again.
                count = round(np.sum(1 / self._samples.copies[lost]))
                unlikely = self.outlier_rate ** samples(self._weights[lost]) < FALSE_ALARM
                if count > 1 and (unlikely or not self._scatter.is_noisy):
                    name = self._samples.groupings[0].name(label)
                    yield f"The {side} never finds {name}, which the other side finds {len(lost)} times."

    def ties(self) -> Iterator[str]:
        census, weights, noisy = self._census, self._weights, self._scatter.is_noisy
        ties = census.among("nms_tie", "nms_overlap", "class_tie")
        exact = census.among("nms_tie") & census.has_one_score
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
                f"({self._tally(ties)}), which is too many for chance."
            )
        lacks = census.lacks & census.among("threshold", "top_k") & ~census.is_at_min_score
        counts = [samples(weights[own]) for own in lacks]
        # A quantiser that clips lowers every score a little, and so takes more across the threshold than it brings.
        if not noisy and chance(max(counts), sum(counts), 0.75) < FALSE_ALARM:
            yield (
                f"{count_of(lacks[1].sum(), 'detection')} fell below the score threshold in the port, "
                f"and {lacks[0].sum() or 'none'} rose above it."
            )

    def raised_threshold(self) -> Iterator[str]:
        """Few detections lie between two thresholds, so they would pass for outliers."""
        census = self._census
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            if (lowest := self._survey.lowest[1 - index]) == np.inf:
                continue
            own = census.lacks[1 - index, census.low_rows]
            scores = census.low_scores[own]
            shares = 1 / self._samples.image_copies[census.image[census.low_rows][own]]
            # However noisy a port is, each of the lowest scores is as likely to be on its side as on the other.
            for part, rate in (
                (limits.USUAL / 2, limits.WEAK_LOSS_RATE),
                (limits.USUAL / 2 / max(self._scatter.score, 1), 0.5),
            ):
                at_the_cut = self._rules.scores_close(scores, self._rules.min_score, part)
                at_the_cut |= self._rules.scores_close(scores, lowest, part)
                below = ~at_the_cut
                if rate ** samples(shares[below]) < FALSE_ALARM:
                    yield (
                        f"The {names[1]} has no score under {lowest:.3g}, "
                        f"and lacks {count_of(below.sum(), 'detection')} that the {names[0]} has there."
                    )
                    break
