"""How much of its task's metric a port gives up, with no labels. docs/loss.md has the method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.statistics import Grouping

# For nine in ten, on the models that the constants come from.
_DEVIATIONS = 1.645
# Labels of this many images are as near as anyone comes to the truth, and the interval is to hold what they show.
_LABELLED_IMAGES = 150
_FEWEST_IN_A_GROUP = 10
# Johnson's correction moves both ends by this many standard errors for each unit of the mean's skewness.
# Past the most skewness, a scene or two are all that is known of it.
_OF_SKEWNESS, _MOST_SKEWNESS = (2 * _DEVIATIONS**2 + 1) / 6, 0.5


@dataclass(frozen=True)
class Credit:
    """What each row, such as an object or an image, is expected to add to the metric on each side."""

    metric: str
    reference: Floats
    candidate: Floats
    scenes: Indices
    """Rows of one scene are one sample."""
    disagreement: Floats
    """The part of each row's credit that is at stake, whichever way it fell."""
    label_noise: float
    """The variance of a loss measured on one labelled image, over the disagreement."""
    model_error: float
    """The estimate's own standard error on other models, as a part of it."""
    groups: Mapping[str, Grouping] = field(default_factory=dict)
    """By "class" and by "size"."""
    least_variance: float = 1.0
    """Between scenes, over the square of the disagreement. It is for the lower end: the upper one always takes 1."""


class Interval(NamedTuple):
    """In percent of the reference's metric."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Loss:
    """In percent of the reference's metric. docs/loss.md says how often the interval holds the truth."""

    metric: str
    estimate: float
    low: float
    high: float
    budget: float
    scenes: int
    """The images that it rests on, with near-copies counted once."""
    sampling_error: float
    """The standard error that more images would take away."""
    measured: float | None = None
    """With labels. It then decides."""
    by_class: Mapping[str, Interval] = field(default_factory=dict)
    by_size: Mapping[str, Interval] = field(default_factory=dict)

    def images_wanted(self, margin: float) -> int | None:
        """How many more would bring the end that faces the budget within this margin of the estimate, if any."""
        reach = self.estimate - self.low if self.estimate > self.budget else self.high - self.estimate
        lasting = (reach / _DEVIATIONS) ** 2 - self.sampling_error**2
        room = (margin / _DEVIATIONS) ** 2 - max(lasting, 0)
        return max(math.ceil(self.scenes * (self.sampling_error**2 / room - 1)), 1) if room > 0 else None


def estimated(credit: Credit, budget: float) -> Loss | None:
    """None where the reference has nothing to lose."""
    if not credit.reference.sum() > 0:
        return None
    whole, scenes, sampling_error = _interval(credit, np.arange(len(credit.scenes)))
    groups = {kind: _by_group(credit, grouping) for kind, grouping in credit.groups.items()}
    by_class, by_size = (groups.get(kind, {}) for kind in ("class", "size"))
    return Loss(credit.metric, *whole, budget, scenes, sampling_error, None, by_class, by_size)


def _by_group(credit: Credit, grouping: Grouping) -> dict[str, Interval]:
    """Worst first, for the groups that enough scenes have."""
    keys, group, sizes = grouping.numbered()
    found = {}
    for key, rows in zip(
        keys.tolist(), np.split(np.argsort(group, kind="stable"), sizes.cumsum()), strict=False
    ):
        if len(rows) >= _FEWEST_IN_A_GROUP:
            by_scene = np.bincount(credit.scenes[rows], credit.reference[rows])
            # Scenes in which the group is only a guess of the model's count for little.
            if by_scene.sum() ** 2 >= _FEWEST_IN_A_GROUP * np.square(by_scene).sum() > 0:
                found[grouping.name(key)] = _interval(credit, rows)[0]
    return dict(sorted(found.items(), key=lambda item: -item[1].estimate))


def _interval(credit: Credit, rows: Indices) -> tuple[Interval, int, float]:
    before, after = (
        np.bincount(credit.scenes[rows], side[rows]) for side in (credit.reference, credit.candidate)
    )
    total, scenes = before.sum(), int(np.count_nonzero(before + after))
    lost, at_stake = (
        1 - after.sum() / total,
        max(min(credit.disagreement[rows].sum(), after.sum()), 0) / total,
    )
    # The variance of a ratio of sums. A few scenes can agree by chance, so it is no less than the stakes suggest.
    residuals = ((1 - lost) * before - after) / total
    spread = np.square(residuals).sum()
    below, above = (
        max(spread * scenes / max(scenes - 1, 1), least * at_stake**2 / scenes)
        for least in (credit.least_variance, 1)
    )
    # Most of a loss is in a few scenes, and a draw that lacks them also looks steadier than it is.
    skewness = np.clip((residuals**3).sum() / (spread**1.5 + 1e-24), -_MOST_SKEWNESS, _MOST_SKEWNESS)
    middle, scale = lost + _OF_SKEWNESS * skewness * math.sqrt(above), lost * (1 - max(lost, 0))
    lasting = (
        credit.label_noise * at_stake / max(scenes, _LABELLED_IMAGES) + (credit.model_error * scale) ** 2
    )
    low, high = (
        middle - _DEVIATIONS * math.sqrt(below + lasting),
        middle + _DEVIATIONS * math.sqrt(above + lasting),
    )
    ends = lost, low, min(high, 1)
    return Interval(*(round(100 * float(end), 2) + 0.0 for end in ends)), scenes, 100 * math.sqrt(above)
