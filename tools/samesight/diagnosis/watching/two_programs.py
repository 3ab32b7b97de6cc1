"""Causes in the input code, or else the part, where the reference is a program too and cannot be fed in another way."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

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
from samesight.diagnosis.watching.chains import departing_part
from samesight.diagnosis.watching.made_images import MADE, MadeImages, at_input_size, in_gray
from samesight.diagnosis.watching.recovery import recovered
from samesight.diagnosis.watching.sightings import varied, watch
from samesight.inputs.settings import Settings
from samesight.sides.programs.base import Program

# The faults that gray images don't feel, and those that images of the input's size don't.
_OF_COLOURS = ("channel_order", "uv_swap", "yuv_matrix")
_OF_GEOMETRY = ("resize_mode", "resize_filter", "pad_value", "pad_position", "pad_to_stride")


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
        found = _with_inputs_fitted(verdict, sides, watched, MadeImages(case, worst, sides, weigh))
        if is_open(found) and (parts := departing_part(sides, watched, gaps)):
            # Beside a fault that comes earlier, what the results show is a symptom.
            return replace(found, parts=parts, causes=found.causes if "output" in parts else ())
    return found


def _with_inputs_fitted(
    verdict: Verdict, sides: tuple[Program, Program], watched: Mapping[ImageId, Path], made: MadeImages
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
        deeds = [*(deed_of(trial, own, changed(own, trials)) for trial in trials), *found.seen]
        if trials and (after := _agreement_without(trials, own, made)) is not None:
            evidence = (
                "It was seen in the input tensor, and the sides agree on images for which it does nothing."
            )
            causes = [
                Cause(
                    trial.id,
                    f"The program {deed}.",
                    agreement(verdict),
                    after,
                    True,
                    (),
                    {"evidence": evidence},
                )
                for trial, deed in zip(trials, deeds, strict=False)
            ]
            fault = "The two programs give their networks other input tensors."
            return verdict.decided(faults=verdict.faults or [fault], causes=tuple(causes), clues=())
        if deeds:
            seen = "Seen in the input tensors, and not tried: " + " ".join(f"The program {x}." for x in deeds)
            lines = "clues" if verdict.status is Status.DIFFERENT else "notes"
            return replace(verdict, **{lines: (*getattr(verdict, lines), seen)})  # type: ignore[arg-type]
    return verdict


def _agreement_without(trials: list[Trial], own: Settings, made: MadeImages) -> float | None:
    """On images for which these do nothing. None if there are none, or the sides differ there too."""
    ids, sized = {trial.id for trial in trials}, at_input_size(own)
    if not ids <= {*_OF_COLOURS, *(_OF_GEOMETRY if sized else ())}:
        return None

    def make(photograph: Photograph) -> Image.Image:
        image = sized(photograph) if sized and ids & {*_OF_GEOMETRY} else photograph.upright
        return in_gray(image) if ids & {*_OF_COLOURS} else image

    with made.run(make) as (case, _):
        return agreement(case.verdict) if made.agree(case) else None
