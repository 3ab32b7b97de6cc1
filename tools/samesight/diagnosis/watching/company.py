"""Faults that show only among other images, as in a batch, or where a program keeps something of the last frame."""

from collections.abc import Iterator, Sequence

from samesight.base.arrays import Array
from samesight.core.fixes import CANDIDATE, REFERENCE
from samesight.core.ids import ImageId
from samesight.core.results import Result
from samesight.diagnosis.causes.feeding import fed
from samesight.diagnosis.causes.programs import ProgramCase
from samesight.diagnosis.watching.model_files import answer_of
from samesight.diagnosis.watching.registration import unshared
from samesight.diagnosis.watching.sightings import Sighting, image_in
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Program
from samesight.sides.programs.saved_tensors import Call

CHANGED = 0.1
"""A gap between two runs of one program that its own rounding does not make."""
IN_COMPANY = (
    "Given one image at a time, it gives other results than among the others. "
    "Look at its batches, and at what it keeps from one image to the next."
)
_MOST_BEFORE, _WATCHED, _TRIED_ALONE = 32, 3, 2
# Of a slot's variance, what is left of it by the image that it holds.
_MOST_MISFIT = 0.1


def has_changed(subject: ProgramCase, key: ImageId, result: Result) -> bool:
    return subject.bare.gauge.gap((subject.case.pairs[key][CANDIDATE], result)) > CHANGED


def needs_company(subject: ProgramCase, program: Program) -> bool:
    """If so, no trial on single images says anything of it."""
    bare = subject.bare
    keys = sorted(bare.keys, key=lambda key: -bare.distance([], [key]))[:_TRIED_ALONE]
    return any(has_changed(subject, key, answer_of(program, subject.reruns.paths[key])) for key in keys)


def watched_in_company(subject: ProgramCase, program: Program) -> list[Sighting]:
    """Early images that differ, each after all those before it. Only those count that then differ again."""
    bare, reruns = subject.bare, subject.reruns
    order = list(reruns.paths)[:_MOST_BEFORE]
    keys = [key for key in order if key in subject.case.pairs and bare.distance([], [key]) > CHANGED]
    sightings = []
    for key in keys[:_WATCHED]:
        seen, calls = program.watched(
            reruns.paths[key], after=[reruns.paths[x] for x in order[: order.index(key)]]
        )
        if (
            not isinstance(seen, Seen)
            or bare.gauge.gap((subject.case.pairs[key][REFERENCE], seen.result)) <= CHANGED
        ):
            continue
        photograph = reruns.photograph(key)
        expected = fed(photograph, reruns.settings, [])[0]
        misfits = [
            (unshared(expected, each.planes()), each)
            for each in (Sighting(key, photograph, *slot, seen.result) for slot in _slots(calls))
            if each.planes().shape == expected.shape and not each.is_blank
        ]
        sightings += [
            each for misfit, each in sorted(misfits, key=lambda x: x[0])[:1] if misfit < _MOST_MISFIT
        ]
    return sightings if len(sightings) > 1 else []


def _slots(calls: Sequence[Call]) -> Iterator[tuple[Array, str, dict[str, Array]]]:
    """Each image of each batch, with its layout and its own part of the outputs."""
    for call in calls:
        for batch in (values for values in call.inputs.values() if values.ndim == 4):
            is_split = all(values.shape[:1] == batch.shape[:1] for values in call.outputs.values())
            for slot, values in enumerate(batch):
                if image := image_in(values, ()):
                    yield *image, {name: x[slot : slot + 1] for name, x in call.outputs.items() if is_split}
