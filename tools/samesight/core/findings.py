"""The fate of each thing that was compared, and what a task makes of them all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from samesight.core.cause_pages import PAGE_OF
from samesight.core.ids import ImageId
from samesight.core.loss import Credit

if TYPE_CHECKING:
    from samesight.core.pictures import Inputs
    from samesight.core.results import Results
    from samesight.core.verdict import Verdict


class _Word(str, Enum):
    """`StrEnum`, which Python 3.10 lacks."""

    def __str__(self) -> str:
        return str(self.value)


class Outcome(_Word):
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
    excuses: list[str] = field(default_factory=list)
    """Notes on what the noise explains, which hold only while no fault is found."""
    measures: dict[str, float] = field(default_factory=dict)
    """Among them, "noise" is the size of the differences, in the unit of `Noise`."""
    credit: Credit | None = None
    """For the loss, if the task has a metric."""


class Status(_Word):
    SAME = "same"
    DIFFERENT = "different"
    UNKNOWN = "could not tell"


# Each part's causes, by their ids or by how those begin.
_PARTS = {
    "input": "channel_order colour_transform exif_rotation image_rotation input_ normalisation pad_ resize_ row_stride "
    "uv_swap value_range yuv_",
    "network": "batch_slots calibration_range fp16_overflow int8_saturation operator_attribute runtime "
    "shared_output_scale training_mode unstable_runtime",
    "output": "anchor_order angle_ box_ class_ ctc_ dictionary_ dimension duplicates embedding_offset "
    "empty_boxes inverse_depth keypoint_ letter_case map_inverted mask_ nms_ objectness_missing output_ score_ "
    "spaces_lost text_truncated top_k wrong_image",
}


def part_of(cause_id: str) -> str | None:
    """Where the fault is: "input", "network" or "output". None for one that only says which images have it."""
    return next((part for part, ids in _PARTS.items() if cause_id.startswith(tuple(ids.split()))), None)


@dataclass(frozen=True)
class Cause:
    """A fault that was shown, by applying it and matching again."""

    id: str
    """Stable, such as "box_shift". docs/causes.md lists them."""
    text: str
    """What is wrong, in a sentence."""
    before: float
    """The share of findings that agree without this fix, but with those of the other causes."""
    after: float
    """The share that agree with it."""
    complete: bool = False
    """Whether the causes together leave nothing that makes the verdict "different"."""
    flags: Sequence[str] = ()
    """Words to add to the command line, which fix it."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The numbers that were fitted."""
    imitates: bool = False
    """Whether the flags give the reference the same fault, and do not take it out of the port."""
    rest: "tuple[Results, Results] | None" = field(default=None, repr=False, compare=False)
    """Both sides with all the causes allowed for, where that was done for every image."""
    undone: "Verdict | None" = field(default=None, repr=False, compare=False)
    """For the report: the verdict with it allowed for, on the images that showed it."""
    inputs: "Mapping[ImageId, Inputs]" = field(default_factory=dict, repr=False, compare=False)
    """For the report: what a fault of the input does to a few images."""
    network_is_sound: bool = field(default=False, repr=False, compare=False)
    """Whether that was shown. If not, a fault of the output may have been exported with the network."""

    @property
    def part(self) -> str | None:
        """Where the fault is: "input", "network" or "output". None if this only says which images have it."""
        return part_of(self.id)

    @property
    def page(self) -> str | None:
        """The page of the manual that says how to fix it. None for a plug-in's cause."""
        return PAGE_OF.get(self.id)
