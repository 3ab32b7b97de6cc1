"""The part at fault where no tensor shows it: from the program's own model file, and from traces in its results."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from samesight.base.files import digest
from samesight.core.findings import part_of
from samesight.core.fixes import TIGHT
from samesight.core.noise import Noise
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import pictures
from samesight.diagnosis.causes.imitation import Imitation
from samesight.diagnosis.causes.programs import (
    LIKELY,
    ProgramCase,
    diagnosis_of,
    is_explained,
    is_open,
    with_imitation,
)
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import usual
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.known_input import KnownInput
from samesight.diagnosis.watching.made_images import (
    GOES_AWAY,
    differs_beyond_filters,
    differs_without_resizing,
    goes_away,
    with_made_images,
)
from samesight.diagnosis.watching.model_files import is_runnable, loaded_file, running
from samesight.diagnosis.watching.pinned_models import pinned_part
from samesight.diagnosis.watching.stages import ALIKE, in_the_network, with_sound_network
from samesight.diagnosis.watching.traces import TraceGauge, traced, unmoved
from samesight.inputs.settings import Size
from samesight.models.loading import load_converted
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import Program
from samesight.sides.side import results_on

_log = logging.getLogger("samesight")
# Code is sound if it makes no more of the gap than the first, and a model's file if no more than the second.
_SOUND_CODE, _SOUND_FILE = 0.3, 0.5
# A change of the input must leave no more of the gap than this, on so many images.
_MOST_LEFT, _CONFIRMING = 0.7, 24
# The same, where the program's network is not known to be sound.
_MOST_LEFT_BY_ANY = 0.35
_SOUND = "Its model's file is sound. Look at its input code, its runtime, and any engine that it has cached."
_TO_TELL_WHICH = "To tell which, check its model's file with --against."
# Finding it may take runs of the program.
_FILES: "WeakKeyDictionary[Program, Path | None]" = WeakKeyDictionary()


class _Port(NamedTuple):
    """The program's own model file, with our code around it."""

    pipeline: Pipeline
    results: Results
    of_file: float
    """The gap from the reference to it, over that from the reference to the program."""
    of_code: float
    """The same, from it to the program."""
    expected: Size | None
    """The reference's size."""

    @property
    def blame(self) -> dict[str, str]:
        model = self.pipeline.model
        if self.of_code > _SOUND_CODE:
            return {}
        evidence = f"With our own code around it, {model.name} gives the program's results too."
        if model.settings.size != self.expected:
            return {
                "input": f"{evidence} That file takes {model.settings.size}, and the reference {self.expected}."
            }
        return {"network": f"{evidence} Name it with --against, to check that alone."}


def is_unplaced(verdict: Verdict) -> bool:
    is_placed = any(each.part == "input" or each.network_is_sound for each in verdict.causes)
    return is_open(verdict) and not (verdict.parts or is_placed)


def is_ruined(verdict: Verdict) -> bool:
    """No choice of a filter or a threshold, in a sound program, loses that much."""
    return verdict.loss is not None and verdict.loss.estimate > verdict.loss.budget


def with_noise_tested(found: Verdict, subject: ProgramCase, program: Program, weigh: Weigh) -> Verdict:
    """With a fault, where the difference passed for a quantiser's noise and is shown to be none."""
    fault = (
        "The program's model is not quantised, and its results differ by more than rounding makes them. "
        "If it quantises the model as it runs, give --precision int8."
    )
    with guessing():
        # A reference program may turn out to be the quantised side.
        if not passes_as_quantised(found, subject) or subject.verdict.reference.precision == "int8":
            return found
        with _port_of(subject, program) as port:
            if port and port.results.precision == "int8":
                return found
            if not (port or _names_the_reference(subject, program)):
                return found.decided(faults=[GOES_AWAY]) if goes_away(subject, program, weigh) else found
            if port and port.blame:
                sides = subject.case.verdict.reference, port.results
                is_faulty = weigh(*sides, noise=Noise.stated("bf16")).faults
                return found.decided(faults=[fault], parts=port.blame) if is_faulty else found
        if (
            is_ruined(found)
            or differs_without_resizing(subject, program, weigh)
            or differs_beyond_filters(subject)
        ):
            return found.decided(faults=[fault])
    return found


def with_symptoms_placed(found: Verdict, subject: ProgramCase, program: Program) -> Verdict:
    """A cause of the output code is none if the program's file makes it, with our code around it."""
    parts = {cause.part for cause in found.causes}
    if "output" in parts and "input" not in parts:
        with guessing(), _port_of(subject, program) as port:
            if (
                port
                and "network" in port.blame
                and port.of_code * subject.bare.distance([], subject.bare.keys) < ALIKE
            ):
                return in_the_network(found, port.blame["network"])
            if port.of_file <= _SOUND_CODE if port else _names_the_reference(subject, program):
                return with_sound_network(found)
    return found


def passes_as_quantised(found: Verdict, subject: ProgramCase) -> bool:
    """Whether it has no fault only because nothing states its precision."""
    is_excused = not found.faults and found.noise.is_unstated
    return is_excused and bool(subject.case.verdict.faults) and subject.bare.is_noticeable


def with_unseen_part(
    found: Verdict, subject: ProgramCase, program: Program | None, weigh: Weigh, is_input_seen: bool
) -> Verdict:
    """found: the verdict after a search that gave neither cause nor part."""

    def in_the_code(found: Verdict, subject: ProgramCase, sound: Pipeline | None) -> Verdict:
        """sound: runs the program's file, if that gives the reference's results."""
        is_network_sound = sound is not None
        file = _file_of(subject, program) if program and sound else None
        pinned = pinned_part(subject, program, file, sound) if program and file and sound else {}
        found = _with_traces(
            found, subject, weigh, is_network_sound, not is_input_seen and "input" not in pinned
        )
        if not program:
            return _near_input(found, subject)
        if not (is_unplaced(found) or "output" in found.parts):
            return found
        if found.parts:
            # A runtime that gets the last layers wrong leaves the same traces as output code does.
            if "network" in pinned:
                return _placed(found, pinned)
            return replace(found, may_be_exported="output" not in pinned)
        if is_input_seen or pinned.keys() - {"input"}:
            return _placed(found, pinned)
        # These may yet say which step of the input code it is.
        found = with_made_images(found, subject, program, weigh, is_network_sound)
        if pinned and is_unplaced(found):
            return _placed(found, pinned)
        found = _near_input(found, subject, is_network_sound)
        return (
            replace(found, clues=(*found.clues, _SOUND)) if is_network_sound and is_unplaced(found) else found
        )

    if not program:
        return in_the_code(found, subject, None)
    with guessing(), _port_of(subject, program) as port:
        if not port:
            return in_the_code(
                found, subject, subject.reruns.pipeline if _names_the_reference(subject, program) else None
            )
        if port.blame:
            return (
                in_the_network(found, port.blame["network"])
                if "network" in port.blame
                else replace(found, parts=port.blame, causes=())
            )
        if port.of_file > _SOUND_FILE or port.of_file * subject.bare.distance([], subject.bare.keys) < ALIKE:
            return in_the_code(found, subject, port.pipeline if port.of_file <= _SOUND_FILE else None)
        # In the reference's place, it takes a quantiser's noise out of the way.
        verdict = weigh(port.results, subject.case.verdict.candidate).decided(faults=found.reasons)
        own = ProgramCase(verdict, Reruns(port.pipeline, subject.reruns.paths), subject.boxes_only)
        again = with_imitation(own)
        again = in_the_code(again, own, port.pipeline) if is_unplaced(again) else again
        if not (again.causes or again.parts):
            return found
        note = f"Causes were sought with the program's {port.pipeline.model.name} in the reference's place."
        causes = tuple(replace(cause, rest=None) for cause in again.causes)
        return replace(found, **diagnosis_of(replace(again, causes=causes)), notes=[*found.notes, note])
    return in_the_code(found, subject, None)


def _placed(found: Verdict, parts: dict[str, str]) -> Verdict:
    """What looked like a cause in another part is a symptom."""
    causes = tuple(cause for cause in found.causes if cause.part in (None, *parts))
    return replace(found, parts=parts, causes=causes) if parts else found


def _names_the_reference(subject: ProgramCase, program: Program) -> bool:
    file = _file_of(subject, program)
    return file is not None and digest(file) in map(digest, subject.reruns.model.files)


def _file_of(subject: ProgramCase, program: Program) -> Path | None:
    if program not in _FILES:
        _FILES[program] = loaded_file(program, subject.reruns.paths[subject.bare.keys[0]])
    return _FILES[program]


@contextmanager
def _port_of(subject: ProgramCase, program: Program) -> Iterator[_Port | None]:
    """None unless it names one model's file, which is not the reference's and can stand in for it."""
    reference, case, bare = subject.reruns, subject.case, subject.bare
    file = _file_of(subject, program)
    if not file or not is_runnable(file) or _names_the_reference(subject, program):
        yield None
        return
    model = load_converted(file, reference.model, {})
    _log.info("Running %s, which the program names, with our own input and output code", model.name)
    with running(model, reference.pipeline.target.threads) as pipeline:
        pipeline.preferred_decoder = reference.pipeline.decoder
        if "decoder" in reference.model.named:
            pipeline.decoder = reference.pipeline.decoder
        results = results_on(pipeline, {key: reference.paths[key] for key in case.pairs})
        if len(results.by_image) < len(case.pairs) or results.kind != case.verdict.reference.kind:
            yield None
            return
        gaps = [
            [
                bare.gauge.gap(pair)
                for pair in ((ours, results.by_image[key]), (results.by_image[key], theirs))
            ]
            for key, (ours, theirs) in case.pairs.items()
        ]
        of_file, of_code = (np.mean(gaps, axis=0) / bare.distance([], bare.keys)).tolist()
        yield _Port(pipeline, results, of_file, of_code, reference.model.settings.size)


def _with_traces(
    found: Verdict, subject: ProgramCase, weigh: Weigh, is_network_sound: bool, may_have_both: bool
) -> Verdict:
    """The input under which the reference leaves the program's traces is the program's, whatever its output code.

    may_have_both: whether a fault of the output code may hide one of the input, which takes many runs to find.
    """
    with guessing():
        case, bare = subject.case, subject.bare
        evidence = unmoved(case, case.pairs, subject.reruns)
        if may_have_both and not evidence and (keys := traced(case.pairs, bare.telling)):
            some = case.with_pairs({key: case.pairs[key] for key in keys})
            tracing = Imitation(some, subject.reruns.afresh(), gauge=TraceGauge())
            trials = [*usual(subject.reruns.model, subject.reruns.has_exif(keys)), *pictures.of_turns()]
            account = tracing.search(trials, []) if tracing.screened else []
            if not account or tracing.share(account) > TIGHT:
                return found
            account, rival = tracing.settled(tracing.needed(account))
            if rival or tracing.share(account, keys) > TIGHT or not (pairs := bare.pairs(account, bare.keys)):
                return found
            if evidence := unmoved(case, pairs, subject.reruns.under(account)):
                known = KnownInput(subject, account, pairs, weigh)
                seen = "Fed in that way, the reference has the program's best scores, or its values."
                found = known.concluded(with_imitation(known.rest, tried=lambda _: False), seen)
                evidence = f"With the reference fed as the program is: {evidence}"
        if not evidence or is_explained(found) or any(cause.part == "output" for cause in found.causes):
            return found
        if is_network_sound:
            return replace(found, parts={"output": f"{evidence} Its model's file is sound on our runtime."})
        return replace(found, parts={"output": f"{evidence} {_TO_TELL_WHICH}"}, may_be_exported=True)
    return found


def _near_input(found: Verdict, subject: ProgramCase, is_network_sound: bool = False) -> Verdict:
    """With that part, if a change of the input takes much of each image's own difference away."""
    # A fault of the network or of the scores can look somewhat like one of the input.
    if not is_unplaced(found) or (found.causes and not is_network_sound):
        return found
    most = _MOST_LEFT if is_network_sound else _MOST_LEFT_BY_ANY
    with guessing():
        bare = subject.bare
        account, keys = [x for x in subject.nearest if part_of(x.id) == "input"], bare.telling[:_CONFIRMING]
        share = bare.share(account, keys) if account else 1
        if share <= most and bare.likeness(account, keys) <= _MOST_LEFT * min(bare.likeness([], keys), 1):
            evidence = "Its model's file is sound. " * is_network_sound + (
                f"A change of {account[0].id} takes away {1 - share:.0%} of the difference, too little to name it."
            )
            clues = tuple(clue for clue in found.clues if not clue.startswith(LIKELY))
            return replace(found, parts={"input": evidence}, clues=clues)
    return found
