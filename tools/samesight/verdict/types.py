"""What a comparison concludes: about each detection, each image and the whole set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from samesight.accuracy.types import Accuracy
from samesight.layers.types import Trail
from samesight.results.ids import ImageId
from samesight.results.types import Results


class Status(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNKNOWN = "could not tell"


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


@dataclass(frozen=True)
class Cause:
    """A fault that was shown, by applying it and matching again."""

    id: str
    """Stable, such as "box_shift". docs/causes.md lists them."""
    text: str
    before: float
    """The share of findings that agree without this mend, but with those of the other causes."""
    after: float
    complete: bool = False
    """Whether the causes together leave nothing that makes the verdict "different"."""
    flags: Sequence[str] = ()
    """Words to add to the command line, which mend it."""
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """The answer, with its evidence. It is true when the two sides are the same, and prints as a summary."""

    status: Status
    reasons: Sequence[str]
    """Why the status is not "same"."""
    notes: Sequence[str]
    unit: str
    """What the findings are about: "detection", "image" or "tensor"."""
    findings: Mapping[ImageId, Sequence[Finding]]
    skipped: Mapping[ImageId, str]
    """Images that could not be compared, each with the reason."""
    measures: Mapping[str, float]
    precision: str
    """Whose tolerances applied."""
    min_score: float
    reference: Results
    candidate: Results
    speedup: float | None = None
    """The candidate's images per second over the reference's, where both were timed in one run."""
    causes: Sequence[Cause] = ()
    """Why the status is "different", best first."""
    clues: Sequence[str] = ()
    """What was seen of the differences that no cause explains."""
    trail: Trail | None = None
    """The error by layer and where it starts, if `explain` looked inside the models."""
    accuracy: Accuracy | None = None
    """Both sides' COCO AP, if annotations were given."""

    @property
    def same(self) -> bool:
        return self.status is Status.SAME

    @property
    def exit_status(self) -> int:
        return {Status.SAME: 0, Status.DIFFERENT: 1, Status.UNKNOWN: 2}[self.status]

    @cached_property
    def tallies(self) -> Mapping[ImageId, Tally]:
        """How many of each image's findings have each outcome."""
        if isinstance(self.findings, TalliedFindings):
            return self.findings.tallies
        return {key: Tally.of(findings) for key, findings in self.findings.items()}

    @cached_property
    def counts(self) -> dict[Outcome, int]:
        tallies = self.tallies.values()
        return {
            Outcome.AGREES: sum(tally.agree for tally in tallies),
            Outcome.BORDERLINE: sum(tally.borderline for tally in tallies),
            Outcome.DIFFERS: sum(tally.differ for tally in tallies),
        }

    def worst_first(self) -> list[ImageId]:
        def badness(key: ImageId) -> tuple[int, int, float]:
            tally = self.tallies[key]
            return tally.differ, tally.borderline, tally.largest_error

        return sorted(self.tallies, key=badness, reverse=True)

    def __bool__(self) -> bool:
        return self.same

    def __repr__(self) -> str:
        return f"<Verdict: {self.status}>"

    def __str__(self) -> str:
        # The reports are written in terms of this class.
        from samesight.reports.terminal import summary

        return summary(self)
