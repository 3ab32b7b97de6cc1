"""Which part of a program is at fault, and how: from its tensors, from its results, and from images made for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from samesight.base.errors import SamesightError
from samesight.core.findings import Status
from samesight.core.fixes import Pairs
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import fed
from samesight.diagnosis.causes.imitation import Account
from samesight.diagnosis.causes.programs import ProgramCase, is_open, with_imitation
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.arrangements import ROUNDING
from samesight.diagnosis.watching.chains import unsteady_part
from samesight.diagnosis.watching.company import (
    CHANGED,
    IN_COMPANY,
    has_changed,
    needs_company,
    watched_in_company,
)
from samesight.diagnosis.watching.known_input import (
    MOST_FELT,
    OTHER_INPUT,
    KnownInput,
    matters,
    resized_alike,
)
from samesight.diagnosis.watching.made_images import MADE
from samesight.diagnosis.watching.recovery import Recovery, recovered
from samesight.diagnosis.watching.sightings import Sighting, pictured, varied, watch
from samesight.diagnosis.watching.stages import Stages
from samesight.diagnosis.watching.unseen import (
    is_unplaced,
    passes_as_quantised,
    with_noise_tested,
    with_symptoms_placed,
    with_unseen_part,
)
from samesight.sides.programs.base import Program
from samesight.sides.side import results_on

# A converter can build these into the port, which then rightly gets another input than the reference.
_BUILT_IN = ("channel_order", "scaling", "value_range", "input_layout", "input_quantisation")
# One account must leave no more of another's gap than this to be the better: in the outputs or a few images, in many.
_CLEARLY, _CLEARLY_IN_MANY = 0.4, 0.8
# Of their size: what two runtimes in fp32 differ by, from inputs that differ by their rounding.
_SAME_OUTPUTS = 0.002
# No decoder of images is this many levels of a pixel from another.
_STRANGE = 5
_UNSTEADY = (
    "No known cause. The program gives other results from run to run. Look for memory that is not initialised, "
    "a result that is read before it is ready, a random augmentation, or a network in training mode."
)
_CHANGES = "Two runs of the program on one image differ by more than rounding makes them."
_HIDDEN = (
    "No run of a network was seen in the program. If it makes one, let it save its tensors where "
    "SAMESIGHT_TENSORS says, to find the part."
)
_NO_QUANTISER = (
    "The program's network gives the reference's outputs, so the difference is no quantiser's noise."
)
_NO_SUCH_SIZE = "The reference cannot take that size, so other faults are not ruled out."
_ALONE = "given one image at a time, it gives other results than among the others."


def examined_program(subject: ProgramCase, program: Program | None, weigh: Weigh, causes: bool) -> Verdict:
    """With a fault that noise hid, and with the causes. program: None if only its results are known."""
    verdict = subject.verdict
    if verdict.findings and verdict.faults and verdict.loss is None:
        with guessing():
            if (alike := resized_alike(subject, weigh)) is not None:
                return alike
    if not verdict.findings or (verdict.faults and not causes):
        return verdict
    sightings, notes, watched = list[Sighting](), list[str](), None
    try:
        sightings = _sightings(subject, program) if program else []
    except SamesightError as error:
        notes.append(f"The program's tensors were not used: {error}")
    with guessing():
        watched = _Inquiry(subject, sightings, weigh).concluded() if sightings else None
    found = with_imitation(subject) if watched is None else watched
    found = replace(found, notes=[*found.notes, *notes])
    found = with_noise_tested(found, subject, program, weigh) if program else found
    worst = {key: subject.reruns.paths[key] for key in verdict.worst_first()[:MADE]}
    # A quantiser's noise is the same in each run, so it is no excuse for this.
    if program and not found.faults and (notes or found.status is Status.UNKNOWN):
        with guessing():
            found = found.decided(faults=[_CHANGES]) if _is_unsteady(subject, program, worst) else found
    if not causes:
        return replace(found, causes=(), clues=(), parts={})
    found = with_symptoms_placed(found, subject, program) if program and watched is None else found
    if program and is_open(found) and not any(cause.part == "input" for cause in found.causes):
        with guessing():
            if _CHANGES in found.faults or _is_unsteady(subject, program, worst):
                # What seemed to pick out some images or a part was chance.
                found = replace(found, causes=(), parts={}, clues=(_UNSTEADY,))
                return replace(found, parts=unsteady_part(program, worst, subject.bare.gauge))
    if is_unplaced(found) and _UNSTEADY not in found.clues:
        with guessing():
            if program and needs_company(subject, program):
                found, program = replace(found, clues=(*found.clues, IN_COMPANY)), None
        found = with_unseen_part(found, subject, program, weigh, is_input_seen=watched is not None)
    if "input" in found.parts:
        found = replace(found, inputs=pictured(sightings, subject.reruns.model.settings))
    is_hidden = program and not (sightings or notes or found.causes or found.parts)
    return replace(found, clues=(*found.clues, _HIDDEN)) if is_hidden and is_open(found) else found


def _is_unsteady(subject: ProgramCase, program: Program, paths: Mapping[ImageId, Path]) -> bool:
    """Whether it gives two answers to one call."""
    first, second = (results_on(program, paths).by_image for _ in range(2))
    return any(
        subject.bare.gauge.gap((first[key], second[key])) > CHANGED for key in first.keys() & second.keys()
    )


def _sightings(subject: ProgramCase, program: Program) -> list[Sighting]:
    """None if there is nothing to see, or it cannot be seen. Tensors that say nothing of these results are an error."""
    keys, case, own = list[ImageId](), subject.case, subject.reruns.model.settings
    with guessing():
        if subject.verdict.status is Status.DIFFERENT or subject.bare.is_noticeable:
            keys = varied(subject.bare.telling, case.sizes)
    if not keys:
        return []
    expected = fed(subject.reruns.photograph(keys[0]), own, [])[0].shape
    shape = expected if own.layout == "nchw" else (*expected[1:], expected[0])
    paths = {key: subject.reruns.paths[key] for key in keys}
    sightings = watch(program, paths, shape, own.bit_depth, subject.reruns.model.input_range)
    if not any(has_changed(subject, each.key, each.result) for each in sightings):
        return sightings
    with guessing():
        if not _is_unsteady(subject, program, paths) and (together := watched_in_company(subject, program)):
            return together
    raise SamesightError(_ALONE)


class _Inquiry:
    def __init__(self, subject: ProgramCase, sightings: Sequence[Sighting], weigh: Weigh) -> None:
        self._subject, self._sightings, self._weigh = subject, sightings, weigh
        self._verdict, self._bare, self._reruns = subject.verdict, subject.bare, subject.reruns
        self._stages = partial(Stages, sightings, subject.reruns, subject.bare.gauge)
        self._doubts: list[str] = []

    def concluded(self) -> Verdict:
        recovery = recovered(self._sightings, self._reruns.model.settings)
        account = self._not_built_in(recovery.trials) if recovery.is_whole else []
        pairs = self._bare.pairs(account, self._bare.keys) if recovery.is_whole else None
        return self._with_known_input(account, pairs) if pairs else self._with_unknown_input(recovery)

    def _not_built_in(self, trials: Account) -> Account:
        """The results show whether the port expects what it gets."""
        optional = [trial for trial in trials if trial.aspect in _BUILT_IN]
        options = [
            [trial for trial in trials if trial not in left_out]
            for count in range(len(optional) + 1)
            for left_out in combinations(optional, count)
        ]
        bare = self._bare
        # The outputs come first, since a fault of the output code spares them.
        measures: list[tuple[Callable[[Account], float], float]] = [
            (lambda option: self._stages(option).output_error(), _CLEARLY),
            (partial(bare.distance, keys=bare.telling[:MADE]), _CLEARLY),
            (partial(bare.distance, keys=bare.telling[:MOST_FELT]), _CLEARLY_IN_MANY),
        ]
        for measure, share in measures:
            if len(options) > 1:
                gaps = list(map(measure, options))
                options = [x for x, gap in zip(options, gaps, strict=True) if share * gap <= min(gaps)]
        certain = [trial for trial in trials if all(trial in option for option in options)]
        for trial in (trial for trial in options[0] if trial not in certain):
            if matters(self._subject, trial, options[0]):
                self._doubts.append(
                    f"The program {self._deed(trial, trials)}. Its results do not show whether its own model was "
                    "converted to take that. If it was, give that file as the model."
                )
        return certain

    def _deed(self, trial: Trial, account: Account) -> str:
        own = self._reruns.model.settings
        return deed_of(trial, own, changed(own, account))

    def _with_known_input(self, account: Account, pairs: Pairs) -> Verdict:
        known, stages = KnownInput(self._subject, account, pairs, self._weigh), self._stages(account)
        is_sound = stages.has_sound_network()
        left = with_imitation(known.rest, tried=lambda trial: trial.aspect in _BUILT_IN and not is_sound)
        if passes_as_quantised(left, known.rest) and stages.output_error() < _SAME_OUTPUTS:
            left = left.decided(faults=[_NO_QUANTISER])
        left = stages.with_symptoms_placed(left, self._subject.case)
        left = stages.with_parts(left, self._subject.case) if is_open(left) and not left.parts else left
        return known.concluded(left, "It was seen in the input tensor.", self._doubts)

    def _with_unknown_input(self, recovery: Recovery) -> Verdict:
        """No trial gives its tensors, or the reference cannot take them."""
        deeds = [
            *(self._deed(x, recovery.trials) for x in recovery.trials if x.id != ROUNDING),
            *recovery.seen,
        ]
        seen = " ".join(f"The program {deed}." for deed in deeds * (recovery.is_whole or bool(recovery.seen)))
        own = self._reruns.model.settings
        placements = recovery.placements or [
            fed(x.photograph, own, recovery.trials)[1] for x in self._sightings
        ]
        stages = self._stages(recovery.trials, placements)
        unusual = seen or "No usual preprocessing gives those tensors."
        if (share := stages.left_by_its_input()) is not None:
            evidence = (
                f"Given the program's own tensors, the reference comes {1 - share:.0%} nearer to its results."
            )
            faults = self._verdict.faults or [OTHER_INPUT]
            return self._verdict.decided(faults=faults, parts={"input": f"{evidence} {unusual}"})
        found = with_imitation(self._subject)
        if is_open(found) and stages.has_harmless_input():
            found = stages.with_parts(found, self._subject.case)
        elif is_unplaced(found) and stages.has_harmful_input():
            evidence = (
                "Its input tensors ruin the reference's results, and its own network makes the same of them."
            )
            return replace(found, parts={"input": f"{evidence} {unusual}"})
        elif is_unplaced(found) and all(each.is_blank for each in self._sightings):
            return replace(found, parts={"input": f"{seen} That was seen in its input tensors."})
        # A port may resize by itself, and then gets the image as it is.
        is_whole_image = all(x.size == x.photograph.upright.size for x in self._sightings)
        is_strange = _STRANGE < recovery.error < np.inf and not own.preprocess
        if not found.faults and (is_strange or (seen and not is_whole_image)):
            doubt = (
                seen
                or f"The program's input tensors are {recovery.error:.0f} levels from any usual preprocessing."
            )
            return found.decided(doubts=[*found.doubts, f"{doubt} Its results do not show what that does."])
        for trial in (x for x in recovery.trials if x.id == "input_size" and recovery.is_whole):
            if not is_whole_image and is_unplaced(found):
                deed = self._deed(trial, recovery.trials)
                return replace(found, parts={"input": f"The program {deed}. {_NO_SUCH_SIZE}"})
        if seen and is_open(found):
            return replace(found, clues=(*found.clues, f"Seen in its input tensor, and not tried: {seen}"))
        return replace(found, notes=[*found.notes, seen]) if seen and not found.causes else found
