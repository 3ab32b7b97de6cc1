"""Causes, or else the part, where the reference is a program."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from samesight.core.findings import Cause, Status
from samesight.core.fixes import CANDIDATE, Case, agreement
from samesight.core.ids import ImageId
from samesight.core.summary import PLACES
from samesight.core.tolerances import QUIET
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import Photograph, fed
from samesight.diagnosis.causes.programs import ProgramCase, diagnosis_of, is_explained, is_open
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.sampling import sampled
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import Trial, changed, restoring
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.arrangements import ROUNDING
from samesight.diagnosis.watching.chains import departing_part, left_without_its_input
from samesight.diagnosis.watching.doubles import Doubles, fed_as
from samesight.diagnosis.watching.inquiry import examined_program
from samesight.diagnosis.watching.made_images import (
    GOES_AWAY,
    MADE,
    MadeImages,
    at_input_size,
    in_gray,
    with_plainer_forms,
)
from samesight.diagnosis.watching.model_files import is_in_float
from samesight.diagnosis.watching.recovery import recovered
from samesight.diagnosis.watching.runs import Run, Watched, watched
from samesight.diagnosis.watching.sightings import Sighting, pictured, varied, watch
from samesight.diagnosis.watching.stages import ALIKE, with_sound_network
from samesight.diagnosis.watching.unseen import is_ruined
from samesight.inputs.settings import Settings, Size
from samesight.inputs.user_function import names_code
from samesight.sides.programs.base import Program
from samesight.sides.side import Side, results_on

# The faults that gray images don't feel, and those that images of the input's size don't.
_OF_COLOURS = ("channel_order", "uv_swap", "yuv_matrix")
_OF_GEOMETRY = ("resize_mode", "resize_filter", "pad_value", "pad_position", "pad_to_stride")
_OF_PLACES = ("resize_mode", "pad_position", "pad_to_stride", "input_size", "image_rotation", "exif_rotation")
_BILINEAR = {"bilinear", "opencv-linear"}
_FAULTS = {
    "input": "The two programs give their networks other input tensors.",
    "network": "Neither model is quantised, and their results differ by more than rounding makes them. "
    "If one is quantised as it runs, give --precision int8.",
    "output": "The two programs make other results of the same outputs.",
}

_UNTRIED = (
    "The difference is as large as int8's noise, and a fault of the input could not be ruled out, since the reference "
    "cannot be fed in other ways. Give --precision, or name the reference's model as MODEL."
)


class _Proof(NamedTuple):
    trials: list[Trial]
    evidence: str
    after: float | None = None
    """The agreement without them. None where the program's output code took no part in the proof."""


class ReferenceProgram:
    """What can be learnt of a verdict by watching its reference."""

    def __init__(
        self,
        verdict: Verdict,
        program: Program,
        paths: Mapping[ImageId, Path],
        weigh: Weigh,
        boxes_only: bool,
    ) -> None:
        self._program, self._paths, self._weigh = program, paths, weigh
        self._case, self._boxes_only = sampled(Case(verdict, boxes_only))[0], boxes_only
        self._gauge = self._case.causes.gauge(self._case)
        gaps = {key: self._gauge.gap(pair) for key, pair in self._case.pairs.items()}
        self._gaps = gaps
        self._keys = sorted((key for key in gaps if gaps[key] > NOTICEABLE), key=lambda key: -gaps[key])
        self._watched = {key: paths[key] for key in varied(self._keys, self._case.sizes)}
        self.is_noticeable = len(self._keys) > 1

    @cached_property
    def _sightings(self) -> list[Sighting]:
        with guessing(), _varied(self._program):
            return watch(self._program, self._watched)
        return []

    @cached_property
    def preprocessing(self) -> Settings | None:
        """If its tensors show that, and settings can say it."""
        with guessing():
            if not (ours := self._sightings):
                return None
            channels = "gray" if len(ours[0].planes()) == 1 else "rgb"
            plainest = Settings(size=ours[0].size, resize="stretch", layout=ours[0].layout, channels=channels)
            found = recovered(ours, plainest)
            if found.is_whole and all(trial.changes for trial in found.trials):
                return changed(plainest, found.trials)
        return None

    def beside_model(self, verdict: Verdict, port: Reruns) -> Verdict:
        """verdict: after the search for causes in the port."""
        own, fitted = port.settings, self.preprocessing
        # What we assumed for the port is no part of it, and would hide a fault of its network.
        alike = [
            trial
            for trial in (restoring(own, fed_as(own, fitted)) if fitted else ())
            if port.model.named.isdisjoint(trial.keys) and "size" not in trial.keys
        ]
        settings = changed(own, alike)

        def ran(key: ImageId) -> Watched:
            outputs, placement = port.outputs(alike, key)
            run = Run(fed(port.photograph(key), settings, [])[0], own.layout, outputs)
            return Watched(port.decoded(outputs, placement, settings), [run])

        with guessing(), _varied(self._program):
            if self._may_be_placed(verdict) and not verdict.causes:
                parts = departing_part(self._program, ran, self._watched, self._gauge)
                if alike:
                    parts = {x: f"It was fed as the reference is. {text}" for x, text in parts.items()}
                found = self._placed(verdict, parts, lambda: verdict.candidate.precision != "int8")
                return found if parts else self._by_made_images(found, port.pipeline, port.settings.size)
        return verdict

    def beside_program(self, verdict: Verdict, port: Program | None) -> Verdict:
        """verdict: with what its results show. port: None if only its results are known."""
        searched, size, parts = None, None, {}
        with guessing():
            # It shows which files it loads only while it is watched.
            runs = watched(port, self._paths[self._keys[0]]).runs if port else []
            size = runs[-1].placement.input if runs else None
        with guessing():
            own_ways, fitted = {variant.id for variant in self._program.variants()}, self.preprocessing
            with _varied(self._program):
                searched = self._by_its_double(verdict, port, fitted, own_ways)
        found = verdict if searched is None else searched
        if _is_placed(found) or (searched is not None and not is_open(found)):
            return found
        with guessing(), _varied(self._program, *([port] if port else [])):
            if port and not is_explained(found):
                found = self._with_inputs_fitted(found, port, self._made(port, MADE))
            if port and self._may_be_placed(found):
                parts = departing_part(self._program, port, self._watched, self._gauge)
                found = self._placed(found, parts, partial(is_in_float, port))
            if port and searched is None and not parts and self._may_be_placed(found):
                found = self._by_made_images(found, port, size)
        is_untried = searched is None and "network" not in parts
        return (
            found.decided(doubts=[_UNTRIED])
            if is_untried and found.same and self._is_excused(found)
            else found
        )

    def _is_excused(self, verdict: Verdict) -> bool:
        """Whether it has no fault only because nothing states its precision."""
        is_loud = self._case.verdict.faults or verdict.measures.get("noise", 0) > QUIET
        return not verdict.faults and verdict.noise.is_unstated and bool(is_loud)

    def _may_be_placed(self, verdict: Verdict) -> bool:
        return not _is_placed(verdict) and (is_open(verdict) or self._is_excused(verdict))

    def _placed(
        self, verdict: Verdict, parts: dict[str, str], is_port_in_float: Callable[[], bool]
    ) -> Verdict:
        """With a fault, if the difference passed for a quantiser's noise and no quantiser makes it."""
        faults = verdict.faults
        for part in parts if self._is_excused(verdict) else ():
            if part != "network":
                faults = [_FAULTS[part]] * is_ruined(verdict)
            elif (
                self._case.verdict.faults
                and is_port_in_float()
                and is_in_float(self._program, by_default=True)
            ):
                faults = [_FAULTS[part]]
        if not (parts and (faults or is_open(verdict))):
            seen = [f"The difference arises in the {PLACES[part]}. {text}" for part, text in parts.items()]
            return verdict if verdict.same else replace(verdict, clues=(*verdict.clues, *seen))
        # Beside a fault that comes earlier, what the results show is a symptom.
        causes = tuple(cause for cause in verdict.causes if cause.part in parts)
        if not any(cause.complete for cause in causes):
            return verdict.decided(faults=faults, parts=parts, causes=causes)
        # They leave no other fault to place.
        found = verdict.decided(faults=faults, causes=causes)
        return with_sound_network(found) if "output" in parts else found

    def _made(self, port: Side, count: int, against_all: bool = False) -> MadeImages:
        worst = {key: self._paths[key] for key in self._keys[:count]}
        return MadeImages(self._case, worst, (self._program, port), self._weigh, against_all)

    def _by_made_images(self, verdict: Verdict, port: Side, size: Size | None) -> Verdict:
        """A quantiser's noise is there on any image. size: of the port's input, if that is known."""
        made = self._made(port, 2 * MADE, against_all=not verdict.faults)
        are_other_tensors = size is not None and any(each.size != size for each in self._sightings)
        found = with_plainer_forms(verdict, self._case, made, are_other_tensors)
        if found.parts or found.clues != verdict.clues:
            return found.decided(faults=verdict.faults or [GOES_AWAY])
        return found

    def _by_its_double(
        self, verdict: Verdict, port: Program | None, fitted: Settings | None, own_ways: set[str]
    ) -> Verdict | None:
        """None if it has none. own_ways: the causes that the reference has itself, until it is varied."""
        program, case = self._program, self._case
        if own_ways:
            again = results_on(program, {key: self._paths[key] for key in case.pairs}).by_image
            case = case.with_pairs({key: (own, case.pairs[key][CANDIDATE]) for key, own in again.items()})
        with Doubles(
            case, [key for key in self._keys if key in case.pairs], self._paths, self._weigh
        ) as doubles:
            if not (double := doubles.found(program, port, fitted)):
                return (
                    self._placed(verdict, doubles.blame, partial(is_in_float, port))
                    if port and doubles.blame
                    else None
                )
            anew = self._weigh(double.results, case.verdict.candidate)
            anew = anew.decided(faults=verdict.faults, doubts=verdict.doubts, loss=verdict.loss)
            subject = ProgramCase(anew, Reruns(double.pipeline, self._paths), self._boxes_only)
            found = examined_program(subject, port, self._weigh, causes=True)
        if names_code(double.pipeline.decoder) and any(cause.id in _OF_PLACES for cause in found.causes):
            # The reference's own output code maps results back as if the image lay where it puts it.
            causes = [replace(x, complete=False, rest=None) for x in found.causes if x.part == "input"]
            found = replace(found, causes=causes, parts={}, clues=())
        # Its flags are for a model, and what the reference does itself is no fault.
        causes = [
            replace(x, flags=(), rest=None if own_ways else x.rest)
            for x in found.causes
            if x.id not in own_ways
        ]
        if found.causes and not causes:
            return verdict
        name = double.pipeline.model.name
        notes = [f"Causes were sought with {name} in the reference's place, whose results it gives."]
        return verdict.decided(
            **diagnosis_of(replace(found, causes=tuple(causes))),
            faults=verdict.faults or found.faults,
            doubts=found.doubts,
            notes=[*verdict.notes, *(() if found.same else notes)],
        )

    def _with_inputs_fitted(self, verdict: Verdict, port: Program, made: MadeImages) -> Verdict:
        with guessing():
            if not (own := self.preprocessing):
                return verdict
            ours, gaps = self._sightings, self._gaps
            theirs = watch(port, self._watched, ours[0].tensor.shape)
            if not theirs:
                return verdict
            found = recovered(theirs, own)
            trials = [trial for trial in found.trials if trial.id != ROUNDING] if found.is_whole else []
            done = changed(own, trials)
            if trials and (
                proof := _on_made_images(trials, own, made)
                or _on_our_tensors(trials, own, left_without_its_input(ours, theirs, gaps, port))
            ):
                before, inputs = agreement(verdict), pictured(theirs, own)
                causes = [
                    Cause(
                        trial.id,
                        f"The program {deed_of(trial, own, done)}.",
                        before,
                        before if proof.after is None else proof.after,
                        complete=proof.after is not None,
                        details={"evidence": f"It was seen in the input tensor{proof.evidence}."},
                        inputs=inputs,
                    )
                    for trial in proof.trials
                ]
                return verdict.decided(
                    faults=verdict.faults or [_FAULTS["input"]], causes=tuple(causes), clues=()
                )
            if deeds := [*(deed_of(trial, own, done) for trial in trials), *found.seen]:
                seen = "Seen in the input tensors, and not tried: " + " ".join(
                    f"The program {x}." for x in deeds
                )
                lines = "clues" if verdict.status is Status.DIFFERENT else "notes"
                return replace(verdict, **{lines: (*getattr(verdict, lines), seen)})  # type: ignore[arg-type]
        return verdict


@contextmanager
def _varied(*programs: Program) -> Iterator[None]:
    """A side that can pad to the full size, as the other may have to, is described as it is then."""
    with ExitStack() as stack:
        for variant in [variant for program in programs for variant in program.variants()]:
            stack.enter_context(variant.applied())
        yield


def _is_placed(verdict: Verdict) -> bool:
    return bool(verdict.parts) or any(cause.part == "input" for cause in verdict.causes)


def _on_our_tensors(trials: list[Trial], own: Settings, gaps: tuple[float, float] | None) -> _Proof | None:
    """gaps: between the networks, before and after the port's gets the reference's tensors."""
    if gaps is None:
        return None
    # Beside a fault, what libraries differ in is none.
    faults = [x for x in trials if {own.filter, x.changes.get("filter")} != _BILINEAR] or trials
    before, after = gaps
    # Of several, a port may have a slight one built in, and would then come near without being alike.
    if len(faults) > 1 and after > ALIKE:
        return None
    falls = f"the difference in its outputs falls by {1 - after / before:.0%}"
    return _Proof(faults, f". With the reference's tensors in the program's model, {falls}")


def _on_made_images(trials: list[Trial], own: Settings, made: MadeImages) -> _Proof | None:
    """None if there are no images for which these do nothing, or the sides differ there too."""
    ids, sized = {trial.id for trial in trials}, at_input_size(own)
    if not ids <= {*_OF_COLOURS, *(_OF_GEOMETRY if sized else ())}:
        return None

    def make(photograph: Photograph) -> Image.Image:
        image = sized(photograph) if sized and ids & {*_OF_GEOMETRY} else photograph.upright
        return in_gray(image) if ids & {*_OF_COLOURS} else image

    with made.run(make) as (case, _):
        evidence = ", and the sides agree on images for which it does nothing"
        return _Proof(trials, evidence, agreement(case.verdict)) if made.agree(case) else None
