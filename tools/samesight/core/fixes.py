"""A guess at a fault, as a change to the results that would undo it; and the comparison that it is tried on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.findings import Finding, Outcome, Status
from samesight.core.ids import ImageId
from samesight.core.task import line_up, task_of
from samesight.core.verdict import Verdict

REFERENCE, CANDIDATE = 0, 1
SIDE_NAMES = ("reference", "candidate")
Pair = tuple[Any, Any]
Pairs = Mapping[ImageId, Pair]
"""The reference's and the candidate's result for each image."""
Change = Callable[[ImageId, Pair], Pair]

# A fit that leaves less than this part of the error is no accident of noise, or of another fault.
TIGHT = 0.2
_LEAST_SOUND, _LEAST_PAIRED = 0.8, 0.6
_MOST_FITTED = 2000


@dataclass(frozen=True)
class Fix:
    id: str
    text: str
    change: Change
    details: Mapping[str, Any] = field(default_factory=dict)
    tight: bool = False
    """Whether its fit is so close that it may be named while other differences remain."""


def applied(fixes: Iterable[Fix], pairs: Pairs) -> Pairs:
    for fix in fixes:
        pairs = {key: fix.change(key, pair) for key, pair in pairs.items()}
    return pairs


def on_side(side: int, change: Callable[[ImageId, Any], Any]) -> Change:
    if side == REFERENCE:
        return lambda key, pair: (change(key, pair[0]), pair[1])
    return lambda key, pair: (pair[0], change(key, pair[1]))


def agreement(verdict: Verdict) -> float:
    return verdict.counts[Outcome.AGREES] / max(sum(verdict.counts.values()), 1)


def is_fixed(verdict: Verdict) -> bool:
    """An image that one side lacks withholds "same", but is no fault. Nothing left to compare is no success."""
    every = [finding for findings in verdict.findings.values() for finding in findings]
    sound = [finding for finding in every if finding.outcome is not Outcome.DIFFERS]
    # Wide tolerances call any weak detection without a partner borderline, even if none has one.
    paired = sum(not is_alone(finding) for finding in sound)
    return (
        verdict.status is not Status.DIFFERENT
        and len(sound) >= _LEAST_SOUND * len(every)
        and paired > _LEAST_PAIRED * len(every)
    )


def is_alone(finding: Finding) -> bool:
    return (finding.reference is None) != (finding.candidate is None)


@dataclass(frozen=True)
class Case:
    """A verdict to explain."""

    verdict: Verdict
    boxes_only: bool = False
    whole: "Case | None" = None
    """The set of which this is a sample."""

    @cached_property
    def pairs(self) -> Pairs:
        return dict(line_up(self.verdict.reference, self.verdict.candidate)[0])

    @cached_property
    def labels(self) -> Mapping[int, str]:
        return {**self.verdict.candidate.labels, **self.verdict.reference.labels}

    @cached_property
    def sizes(self) -> Mapping[ImageId, tuple[int, int]]:
        """Width and height, where a run recorded them or a mask shows them."""
        sizes = {}
        for side in (self.verdict.candidate, self.verdict.reference):
            for key, result in side.by_image.items():
                if size := causes_of(result.kind).image_size(result):
                    sizes[key] = size
            sizes |= {key: (image.width, image.height) for key, image in side.images.items()}
        return sizes

    def with_pairs(self, pairs: Pairs) -> "Case":
        """For measuring changed results. The findings stay as they were."""
        reference, candidate = (
            replace(side, by_image={key: pair[index] for key, pair in pairs.items()})
            for index, side in enumerate((self.verdict.reference, self.verdict.candidate))
        )
        return replace(self, verdict=replace(self.verdict, reference=reference, candidate=candidate))

    @property
    def causes(self) -> "Causes":
        return causes_of(self.verdict.reference.kind)


# An error of this many pixels is as bad as a detection that differs.
_BAD_PIXELS = 10


class Part(NamedTuple):
    id: str
    words: str
    inside: Pairs
    outside: Pairs
    details: Mapping[str, Any]
    described: bool = True
    """False for a bare list of the worst images, which any set has."""
    striking: bool = True
    """Whether the errors follow the description too well for chance, whatever they are."""


def badness_of(finding: Finding) -> float:
    if is_alone(finding) or finding.outcome is Outcome.DIFFERS or finding.difference == "nms_tie":
        return 1.0
    return min(max(map(abs, finding.errors.values()), default=0) / _BAD_PIXELS, 1)


class Gauge:
    """How nearly the reference gives the candidate's results, far more finely than a verdict asks."""

    def gap(self, pair: Pair) -> float:
        """From 0 for equal results to 1 for unrelated ones."""
        return task_of(pair[REFERENCE].kind).distance(*pair)

    def gap_across(self, pair: Pair) -> float:
        """Between the results of two images, which may differ in size."""
        return self.gap(pair)

    def content(self, result: Any) -> float:
        """About how many things it shows. Many faults give nothing alike."""
        return 1.0

    def misfit(self, pair: Pair) -> Floats:
        """The reference's error in some of the candidate's numbers, always the same ones. NaN where it has none."""
        first, second = (
            np.concatenate([np.empty(0), *map(_thinned, task_of(own.kind).to_arrays(own)[0].values())])
            for own in pair
        )
        return first - second if first.shape == second.shape else np.full(len(second), np.nan)


def _thinned(values: Array) -> Array:
    return values.ravel()[:: values.size // _MOST_FITTED + 1]


class Causes:
    """What the search for causes asks of a kind of result. With these defaults it proposes nothing."""

    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        """Chains of fixes, from the simplest account to the freest. There is at least one, which may be empty."""
        yield []

    def clues(self, case: Case, pairs: Pairs) -> Iterable[str]:
        """Sentences on differences that no fix removes."""
        return ()

    def levelled(self, case: Case) -> Sequence[Fix]:
        """What takes harmless differences of recording out of the distance between the sides."""
        return ()

    def certain(self, pairs: Pairs) -> Sequence[Fix]:
        """Fixes that are exact, for faults that are slight enough to pass for noise."""
        return ()

    def gauge(self, case: Case) -> Gauge:
        return Gauge()

    def image_size(self, result: Any) -> tuple[int, int] | None:
        """Width and height, where the result shows them."""
        return None

    def image_groups(self, case: Case, keys: Sequence[ImageId]) -> Iterable[dict[str, Array]]:
        """Ways to pick out images by their results, where their sizes are not known."""
        return ()

    def image_rankings(self, pairs: Pairs, badness: Mapping[ImageId, Sequence[float]]) -> Iterable[Floats]:
        """How bad each image is, by other measures than its findings' mean."""
        return ()

    def parts(self, pairs: Pairs, verdict: Verdict) -> Iterable[Part]:
        """Parts of each image to which the fault may be confined."""
        return ()

    def cost(self, case: Case, keys: Sequence[ImageId]) -> float:
        """Of judging these images once, where one detection costs 1."""
        return len(keys)

    def thinned(self, pair: Pair, findings: Mapping[ImageId, Sequence[Finding]], key: ImageId) -> Pair | None:
        """The same few objects of a crowd on both sides. None if this image is no crowd."""
        return None


def causes_of(kind: str) -> Causes:
    causes: Causes = task_of(kind).causes or Causes()
    return causes
