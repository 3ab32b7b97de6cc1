"""A guess at a fault, as a change to the results that would undo it; and the comparison that it is tried on."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from samesight.results.ids import ImageId
from samesight.results.types import Array, Detections, SegmentationMap
from samesight.verdict.judge import judge, line_up
from samesight.verdict.types import Finding, Outcome, Status, Verdict

REFERENCE, CANDIDATE = 0, 1
SIDE_NAMES = ("reference", "candidate")
Pair = tuple[Any, Any]
Pairs = Mapping[ImageId, Pair]
"""The reference's and the candidate's result for each image."""
Change = Callable[[ImageId, Pair], Pair]

# A fit that leaves less than this part of the error is no accident of noise, or of another fault.
TIGHT = 0.2
_LEAST_SOUND, _LEAST_PAIRED = 0.8, 0.6


@dataclass(frozen=True)
class Mend:
    id: str
    text: str
    change: Change
    details: Mapping[str, Any] = field(default_factory=dict)
    tight: bool = False
    """Whether its fit is so close that it may be named while other differences remain."""


def applied(mends: Iterable[Mend], pairs: Pairs) -> Pairs:
    for mend in mends:
        pairs = {key: mend.change(key, pair) for key, pair in pairs.items()}
    return pairs


def on_side(side: int, change: Callable[[ImageId, Any], Any]) -> Change:
    if side == REFERENCE:
        return lambda key, pair: (change(key, pair[0]), pair[1])
    return lambda key, pair: (pair[0], change(key, pair[1]))


def edited(found: Detections, **fields: Any) -> Detections:
    """A copy, made without checking every mask again."""
    changed = copy.copy(found)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed


def taken(found: Detections, rows: Array) -> Detections:
    rows = np.arange(len(found))[rows]
    return edited(
        found,
        boxes=found.boxes[rows],
        scores=found.scores[rows],
        classes=found.classes[rows],
        masks=found.masks and [found.masks[row] for row in rows],
    )


def agreement(verdict: Verdict) -> float:
    return verdict.counts[Outcome.AGREES] / max(sum(verdict.counts.values()), 1)


def is_mended(verdict: Verdict) -> bool:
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
    """A verdict to explain. Changed results are judged by the very same rules."""

    verdict: Verdict
    boxes_only: bool = False
    whole: "Case | None" = None
    """The set of which this is a sample."""

    @cached_property
    def pairs(self) -> Pairs:
        return line_up(self.verdict.reference, self.verdict.candidate)[0]

    @cached_property
    def labels(self) -> Mapping[int, str]:
        return {**self.verdict.candidate.labels, **self.verdict.reference.labels}

    @cached_property
    def sizes(self) -> Mapping[ImageId, tuple[int, int]]:
        """Width and height, where a run recorded them or a mask shows them."""
        sizes = {}
        for side in (self.verdict.candidate, self.verdict.reference):
            for key, result in side.by_image.items():
                if isinstance(result, SegmentationMap):
                    sizes[key] = (result.classes.shape[1], result.classes.shape[0])
                elif isinstance(result, Detections):
                    encoded = (mask["size"] for mask in result.masks or () if isinstance(mask, dict))
                    if size := next(encoded, None):
                        sizes[key] = (size[1], size[0])
            sizes |= {key: (image.width, image.height) for key, image in side.images.items()}
        return sizes

    def judge(self, pairs: Pairs) -> Verdict:
        reference, candidate = (
            replace(side, by_image={key: pair[index] for key, pair in pairs.items()}, failures={})
            for index, side in enumerate((self.verdict.reference, self.verdict.candidate))
        )
        return judge(
            reference,
            candidate,
            precision=self.verdict.precision,
            min_score=self.verdict.min_score,
            boxes_only=self.boxes_only,
        )
