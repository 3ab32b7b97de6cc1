"""The fate of each thing that was compared, and what a task makes of them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

from samesight.core.ids import ImageId
from samesight.core.loss import Credit


class Outcome(StrEnum):
    AGREES = "agrees"
    BORDERLINE = "borderline"
    DIFFERS = "differs"


class Finding(NamedTuple):
    """The fate of one detection, tensor, map or classification."""

    outcome: Outcome
    difference: str = ""
    """A stable id such as "missing" or "nms_tie". Empty where the two sides agree."""
    text: str = ""
    label: int | None = None
    reference: int | None = None
    """The detection's row in the image's reference result."""
    candidate: int | None = None
    errors: Mapping[str, float] = {}


NO_ERROR = -1.0


class Tally(NamedTuple):
    """One image's findings in figures."""

    agree: int
    borderline: int
    differ: int
    largest_error: float
    """`NO_ERROR` where none was measured."""

    @classmethod
    def of(cls, findings: Sequence[Finding]) -> "Tally":
        outcomes = [finding.outcome for finding in findings]
        errors = map(abs, chain.from_iterable([finding.errors.values() for finding in findings]))
        agree, borderline, differ = map(outcomes.count, Outcome)
        return cls(agree, borderline, differ, max(errors, default=NO_ERROR))

    @property
    def counts(self) -> dict[Outcome, int]:
        return {Outcome.AGREES: self.agree, Outcome.BORDERLINE: self.borderline, Outcome.DIFFERS: self.differ}

    @property
    def total(self) -> int:
        return self.agree + self.borderline + self.differ


class TalliedFindings(Mapping[ImageId, list[Finding]]):
    """Findings that can be counted and ranked without being made."""

    def __init__(self, tallies: Mapping[ImageId, Tally]) -> None:
        self.tallies = tallies

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self.tallies)

    def __len__(self) -> int:
        return len(self.tallies)


@dataclass
class Weighing:
    """What the rules for one kind of result make of a set of images."""

    unit: str
    findings: Mapping[ImageId, list[Finding]]
    faults: list[str] = field(default_factory=list)
    """Each is enough to say "different"."""
    doubts: list[str] = field(default_factory=list)
    """Each is enough to withhold "same"."""
    notes: list[str] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)
    """Among them, "noise" is the size of the differences, in the unit of `Noise`."""
    credit: Credit | None = None
    """For the loss, if the task has a metric."""


class Status(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNKNOWN = "could not tell"


@dataclass(frozen=True)
class Cause:
    """A fault that was shown, by applying it and matching again."""

    id: str
    """Stable, such as "box_shift". docs/causes.md lists them."""
    text: str
    before: float
    """The share of findings that agree without this fix, but with those of the other causes."""
    after: float
    complete: bool = False
    """Whether the causes together leave nothing that makes the verdict "different"."""
    flags: Sequence[str] = ()
    """Words to add to the command line, which fix it."""
    details: Mapping[str, Any] = field(default_factory=dict)
