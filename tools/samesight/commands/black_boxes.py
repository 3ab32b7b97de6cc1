"""A verdict in which a side shows only its results: a program, or a file that one wrote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from samesight.commands.large_sets import examined
from samesight.commands.variants import with_variants
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.datasets.journal import Journal
from samesight.datasets.keeping import Kept
from samesight.datasets.parts import images_that_fit, in_memory, sized
from samesight.datasets.running import RecordedSide, record_side
from samesight.diagnosis.causes.instability import withheld
from samesight.diagnosis.causes.overwriting import as_returned, with_overwriting
from samesight.diagnosis.causes.ports import examined_port
from samesight.diagnosis.causes.programs import ProgramCase, is_explained
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import guessing, with_causes
from samesight.diagnosis.probing import Weigh, measured_noise
from samesight.diagnosis.stability import with_sides_tried
from samesight.diagnosis.views import with_loss_by_views
from samesight.diagnosis.watching.doubles import fed_as
from samesight.diagnosis.watching.inquiry import examined_program
from samesight.diagnosis.watching.model_files import decoder_for
from samesight.diagnosis.watching.reference_programs import ReferenceProgram
from samesight.inputs.images import ImageFile
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import Program
from samesight.sides.side import Side


def share_labels(*sides: Side | Results) -> None:
    """A program may give its classes by name, and the other side says which they are."""
    known = [side.labels if isinstance(side, Results) else side.origin().labels for side in sides]
    for side in sides:
        if isinstance(side, Program):
            side.known_labels = side.known_labels or next(filter(None, known), {})


@dataclass(frozen=True)
class BlackBoxCheck:
    """The side that is a model, if either is, runs again to measure the noise and to find the cause."""

    files: Mapping[ImageId, ImageFile]
    paths: Mapping[ImageId, Path]
    weigh: Weigh
    noise: Noise | None
    """If the user has stated it."""
    boxes_only: bool
    causes: bool = True
    kept: Kept | None = None
    """What earlier checks found of the reference."""

    def run(self, reference: Side | Results, candidate: Side | Results, journal: Journal) -> Verdict:
        sides = {"reference": reference, "candidate": candidate}
        recorded: dict[str, RecordedSide] = {}
        share_labels(reference, candidate)
        # The model goes last, since the other's results say how to read its outputs.
        for name, side in sorted(sides.items(), key=lambda each: isinstance(each[1], Pipeline)):
            if isinstance(side, Pipeline):
                side.preferred_decoder = decoder_for(next(iter(recorded.values())).results)
            kept = self.kept if side is reference else None
            recorded[name] = (
                sized(side)
                if isinstance(side, Results)
                else record_side(side, self.files, journal, name, kept)
            )
        runnable = [None if isinstance(side, Results) else side for side in sides.values()]
        return self.judged([recorded[name] for name in sides], runnable)

    def judged(self, recorded: Sequence[RecordedSide], sides: Sequence[Side | None]) -> Verdict:
        """Each has the reference's and then the candidate's. A side that is given can be run again."""
        results = [as_returned(side.results) for side in recorded]
        reruns = [Reruns(side, self.paths) if isinstance(side, Pipeline) else None for side in sides]
        noise = self.noise or measured_noise(results[0], results[1], reruns, self.weigh, self.kept)
        weigh = partial(self.weigh, noise=noise)
        held = results if images_that_fit(*recorded) else map(in_memory, results)
        verdict = with_loss_by_views(weigh(*held), reruns[0], self.kept)
        verdict = examined(verdict, weigh, partial(self._examined, results, sides, reruns, weigh))
        return with_overwriting(verdict, recorded[0].results, recorded[1].results, self.causes)

    def _examined(
        self,
        results: Sequence[Results],
        sides: Sequence[Side | None],
        reruns: Sequence[Reruns | None],
        weigh: Weigh,
        verdict: Verdict,
    ) -> Verdict:
        tried = [(own, again.pipeline) if again else None for own, again in zip(results, reruns, strict=True)]
        verdict = with_sides_tried(verdict, tried, self.files, self.kept)
        if (unjudged := withheld(verdict)) is not None:
            return unjudged
        for index, side in enumerate(sides):
            if isinstance(side, Program):
                verdict = with_variants(verdict, index, side, self.files, self.boxes_only)
                if verdict.causes:
                    return verdict if self.causes else replace(verdict, causes=())
        reference, port = reruns
        first, second = (side if isinstance(side, Program) else None for side in sides)
        if port:
            return self._of_model(verdict, self._watching(verdict, first, weigh), port)
        if reference:
            return examined_program(
                ProgramCase(verdict, reference, self.boxes_only), second, weigh, self.causes
            )
        if verdict.faults and not self.causes:
            return verdict
        verdict = with_causes(verdict, self.boxes_only)
        watching = None if is_explained(verdict) else self._watching(verdict, first, weigh)
        return self._as_asked(watching.beside_program(verdict, second) if watching else verdict)

    def _as_asked(self, verdict: Verdict) -> Verdict:
        """The search for causes runs for the faults that it finds, whether or not they are wanted."""
        return verdict if self.causes else replace(verdict, causes=(), clues=(), parts={})

    def _of_model(self, verdict: Verdict, watching: ReferenceProgram | None, port: Reruns) -> Verdict:
        own = replace(port.model.settings, decoder=port.pipeline.decoder or "auto")
        fitted = watching.preprocessing if watching else None
        found = examined_port(
            verdict, port, fed_as(own, fitted) if fitted else own, self.boxes_only, self.causes
        )
        if not watching or (found.faults and not self.causes):
            return found
        return self._as_asked(watching.beside_model(found, port))

    def _watching(self, verdict: Verdict, reference: Program | None, weigh: Weigh) -> ReferenceProgram | None:
        """If enough images differ to show anything."""
        with guessing():
            if reference and verdict.findings:
                found = ReferenceProgram(verdict, reference, self.paths, weigh, self.boxes_only)
                return found if found.is_noticeable else None
        return None
