"""Causes in the input code, or else the part, where the reference is a program too and cannot be fed in another way."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from samesight.core.findings import Cause, Status
from samesight.core.fixes import Case, agreement
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import Photograph
from samesight.diagnosis.causes.programs import is_explained, is_open
from samesight.diagnosis.causes.sampling import sampled
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.arrangements import ROUNDING
from samesight.diagnosis.watching.chains import departing_part, left_without_its_input
from samesight.diagnosis.watching.made_images import MADE, MadeImages, at_input_size, in_gray
from samesight.diagnosis.watching.recovery import recovered
from samesight.diagnosis.watching.sightings import pictured, varied, watch
from samesight.diagnosis.watching.stages import ALIKE
from samesight.inputs.settings import Settings
from samesight.sides.programs.base import Program

# The faults that gray images don't feel, and those that images of the input's size don't.
_OF_COLOURS = ("channel_order", "uv_swap", "yuv_matrix")
_OF_GEOMETRY = ("resize_mode", "resize_filter", "pad_value", "pad_position", "pad_to_stride")
_BILINEAR = {"bilinear", "opencv-linear"}


class _Proof(NamedTuple):
    trials: list[Trial]
    evidence: str
    after: float | None = None
    """The agreement without them. None where the program's output code took no part in the proof."""


def with_both_watched(
    verdict: Verdict,
    sides: tuple[Program, Program],
    paths: Mapping[ImageId, Path],
    weigh: Weigh,
    boxes_only: bool,
) -> Verdict:
    """verdict: with what its results show."""
    if not verdict.findings or is_explained(verdict):
        return verdict
    case, found = sampled(Case(verdict, boxes_only))[0], verdict
    with guessing(), ExitStack() as variants:
        gauge = case.causes.gauge(case)
        gaps = {key: gauge.gap(pair) for key, pair in case.pairs.items()}
        keys = sorted((key for key in gaps if gaps[key] > NOTICEABLE), key=lambda key: -gaps[key])
        if len(keys) < 2:
            return verdict
        # A side that can pad to the full size, as the other may have to, is described as it is then.
        for variant in (variant for side in sides for variant in side.variants()):
            variants.enter_context(variant.applied())
        watched = {key: paths[key] for key in varied(keys, case.sizes)}
        worst = {key: paths[key] for key in keys[:MADE]}
        found = _with_inputs_fitted(verdict, sides, watched, gaps, MadeImages(case, worst, sides, weigh))
        has_cause = any(cause.part == "input" for cause in found.causes)
        if is_open(found) and not has_cause and (parts := departing_part(sides, watched, gaps)):
            # Beside a fault that comes earlier, what the results show is a symptom.
            return replace(found, parts=parts, causes=found.causes if "output" in parts else ())
    return found


def _with_inputs_fitted(
    verdict: Verdict,
    sides: tuple[Program, Program],
    watched: Mapping[ImageId, Path],
    gaps: Mapping[ImageId, float],
    made: MadeImages,
) -> Verdict:
    with guessing():
        if not (ours := watch(sides[0], watched)):
            return verdict
        plainest = Settings(size=ours[0].size, resize="stretch", layout=ours[0].layout)
        expected = recovered(ours, plainest)
        if not expected.is_whole or not all(trial.changes for trial in expected.trials):
            return verdict
        own, theirs = changed(plainest, expected.trials), watch(sides[1], watched, ours[0].tensor.shape)
        if not theirs:
            return verdict
        found = recovered(theirs, own)
        trials = [trial for trial in found.trials if trial.id != ROUNDING] if found.is_whole else []
        done = changed(own, trials)
        if trials and (
            proof := _on_made_images(trials, own, made)
            or _on_our_tensors(trials, own, left_without_its_input(ours, theirs, gaps, sides[1]))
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
            fault = "The two programs give their networks other input tensors."
            return verdict.decided(faults=verdict.faults or [fault], causes=tuple(causes), clues=())
        if deeds := [*(deed_of(trial, own, done) for trial in trials), *found.seen]:
            seen = "Seen in the input tensors, and not tried: " + " ".join(f"The program {x}." for x in deeds)
            lines = "clues" if verdict.status is Status.DIFFERENT else "notes"
            return replace(verdict, **{lines: (*getattr(verdict, lines), seen)})  # type: ignore[arg-type]
    return verdict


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
