"""What a comparison concludes: about each detection, each image and the whole set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from samesight.base import registry
from samesight.core.accuracy import Accuracy
from samesight.core.decision import decision
from samesight.core.findings import (
    Cause,
    Finding,
    Outcome,
    Status,
    TalliedFindings,
    Tally,
)
from samesight.core.ids import ImageId
from samesight.core.loss import Loss
from samesight.core.noise import Noise
from samesight.core.pictures import Inputs
from samesight.core.results import Results
from samesight.core.scenes import scenes_of
from samesight.core.summary import summary
from samesight.core.trail import Trail


@dataclass(frozen=True, kw_only=True, repr=False)
class Verdict:
    """The answer, with its evidence. It is true when the two sides are the same, and prints as a summary."""

    status: Status
    """Equal to "same", "different" or "could not tell"."""
    reasons: Sequence[str]
    """Why the status is not "same"."""
    notes: Sequence[str]
    unit: str
    """What the findings are about: "detection", "image" or "tensor"."""
    findings: Mapping[ImageId, Sequence[Finding]]
    """By image id, whether each detection or other result agrees, is borderline or differs."""
    skipped: Mapping[ImageId, str]
    """Images that could not be compared, each with the reason."""
    measures: Mapping[str, float]
    precision: str
    """The lower of the two sides' precisions."""
    noise: Noise
    """How large a difference counted as rounding."""
    min_score: float
    reference: Results
    candidate: Results
    faults: Sequence[str] = ()
    """The differences that rounding does not make."""
    doubts: Sequence[str] = ()
    """Why the status cannot be "same", other than the loss."""
    excuses: Sequence[str] = ()
    """The notes that hold only while no fault is found."""
    loss: Loss | None = None
    """The accuracy that is lost, in percent: `estimate`, from `low` to `high`. None for plain tensors."""
    speedup: float | None = None
    """The candidate's images per second over the reference's, where both were timed in one run."""
    causes: Sequence[Cause] = ()
    """Why the status is "different", best first."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """Where a fault is that has no cause: "input", "network" or "output", each with the evidence."""
    may_be_exported: bool = False
    """Whether the fault that `parts` puts in the output code could also be in the network's last layers."""
    inputs: Mapping[ImageId, Inputs] = field(default_factory=dict)
    """For the report: a few of a program's tensors, where `parts` names its input."""
    clues: Sequence[str] = ()
    """What was seen of the differences that no cause explains."""
    trail: Trail | None = None
    """The error by layer and where it starts, if `explain` looked inside the models."""
    accuracy: Accuracy | None = None
    """Both sides' COCO AP, if annotations were given."""

    @property
    def same(self) -> bool:
        """Whether the port passes."""
        return self.status is Status.SAME

    @property
    def exit_status(self) -> int:
        """0 for same, 1 for different and 2 for could not tell."""
        return {Status.SAME: 0, Status.DIFFERENT: 1, Status.UNKNOWN: 2}[self.status]

    @cached_property
    def tallies(self) -> Mapping[ImageId, Tally]:
        """How many of each image's findings have each outcome. In a large set, far quicker than `findings`."""
        if isinstance(self.findings, TalliedFindings):
            return self.findings.tallies
        return {key: Tally.of(findings) for key, findings in self.findings.items()}

    @cached_property
    def counts(self) -> dict[Outcome, int]:
        """How many findings agree, are borderline and differ."""
        tallies = self.tallies.values()
        return {
            Outcome.AGREES: sum(tally.agree for tally in tallies),
            Outcome.BORDERLINE: sum(tally.borderline for tally in tallies),
            Outcome.DIFFERS: sum(tally.differ for tally in tallies),
        }

    def decided(self, **changes: Any) -> "Verdict":
        """With these fields changed, and the status and the reasons that then follow."""
        verdict = replace(self, **changes)
        status, reasons = decision(verdict.faults, verdict.doubts, verdict.loss)
        # What noise seemed to excuse may be the work of a fault that was found since.
        notes = [note for note in verdict.notes if not (verdict.faults and note in verdict.excuses)]
        return replace(verdict, status=status, reasons=reasons, notes=notes)

    def disagreements(self, key: ImageId) -> list[Finding]:
        """An image's findings that are borderline or differ. A large set's others are then never made."""
        tally = self.tallies[key]
        findings = self.findings[key] if tally.total > tally.agree else ()
        return [finding for finding in findings if finding.outcome is not Outcome.AGREES]

    def worst_first(self) -> list[ImageId]:
        def badness(key: ImageId) -> tuple[int, int, float]:
            tally = self.tallies[key]
            return tally.differ, tally.borderline, tally.largest_error

        return sorted(self.tallies, key=badness, reverse=True)

    def distinct(self, keys: Sequence[ImageId]) -> list[ImageId]:
        """These images in their order, without the near-copies of an earlier one."""
        scenes = scenes_of(keys, {**self.candidate.images, **self.reference.images}) if keys else ()
        return [keys[index] for index, first in enumerate(scenes) if index == first]

    def __bool__(self) -> bool:
        return self.same

    def _repr_html_(self) -> str:
        """Jupyter shows the report."""
        return str(registry.load("displays", "notebook")(self))

    def __repr__(self) -> str:
        return f"<Verdict: {self.status}>"

    def __str__(self) -> str:
        return summary(self)
