"""Which part of a program is at fault, and how: from its tensors, from its results, and from images made for it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from samesight.base.errors import SamesightError
from samesight.core.findings import Cause, Status
from samesight.core.fixes import CANDIDATE, REFERENCE, Case, Pairs, agreement
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import Photograph, fed
from samesight.diagnosis.causes.imitation import Account, Imitation
from samesight.diagnosis.causes.preprocessing import SYMPTOMS
from samesight.diagnosis.causes.programs import with_imitation
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.sampling import sampled
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import Trial, changed, is_a_matter_of_taste
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.arrangements import ROUNDING
from samesight.diagnosis.watching.made_images import MADE, results_on, with_made_images
from samesight.diagnosis.watching.recovery import Recovery, recovered
from samesight.diagnosis.watching.sightings import Sighting, varied, watch
from samesight.diagnosis.watching.stages import Stages, with_best_scores
from samesight.sides.programs.base import Program

# A converter can build these into the port, which then rightly gets another input than the reference.
_BUILT_IN = ("channel_order", "scaling", "value_range", "input_layout", "input_quantisation")
# On so many images, one account must leave no more of another's gap than this to be the better.
_CLEARLY = ((0, 0.4), (6, 0.4), (24, 0.8))
# No decoder of images is this many levels of a pixel from another.
_STRANGE = 5
# A gap between two runs of one program that its own rounding does not make.
_CHANGED = 0.1
_UNSTEADY = (
    "No known cause. The program gives other results from run to run. Look for memory that is not initialised, "
    "a result that is read before it is ready, or a network in training mode."
)
_HIDDEN = (
    "No run of a network was seen in the program. If it makes one, let it save its tensors where "
    "SAMESIGHT_TENSORS says, to find the part."
)
_OTHER_INPUT = "The program's input tensor is not the one that the model expects."
_ALONE = "Given one image at a time, the program gives other results than among the others."


def examined_program(
    verdict: Verdict, reference: Reruns, program: Program | None, weigh: Weigh, boxes_only: bool, causes: bool
) -> Verdict:
    """With a fault that noise hid, and with the causes. program: None if only its results are known."""
    if not verdict.findings or (verdict.faults and not causes):
        return verdict
    watched = program and _with_tensors(verdict, reference, program, weigh, boxes_only)
    verdict = replace(verdict, notes=[*verdict.notes, watched]) if isinstance(watched, str) else verdict
    found = watched if isinstance(watched, Verdict) else with_imitation(verdict, reference, boxes_only)
    if program and causes and _is_open(found) and not any(cause.part == "input" for cause in found.causes):
        if _is_unsteady(Case(verdict, boxes_only), program, reference.paths):
            # What seemed to pick out some images or a part was chance.
            return replace(found, causes=(), parts={}, clues=(_UNSTEADY,))
        if not isinstance(watched, Verdict):
            found = with_made_images(found, verdict, reference, program, weigh, boxes_only)
        if watched is None and not (found.causes or found.parts):
            found = replace(found, clues=(*found.clues, _HIDDEN))
    if _is_open(found) and not (found.parts or found.causes):
        found = with_best_scores(found)
    return found if causes else replace(found, causes=(), clues=(), parts={})


def _is_open(verdict: Verdict) -> bool:
    is_explained = any(cause.complete and cause.id not in SYMPTOMS for cause in verdict.causes)
    return verdict.status is Status.DIFFERENT and not is_explained


def _is_unsteady(case: Case, program: Program, paths: Mapping[ImageId, Path]) -> bool:
    """Whether it gives two answers to one call, on the worst images."""
    worst = {key: paths[key] for key in case.verdict.worst_first()[:MADE]}
    with guessing():
        gauge = case.causes.gauge(case)
        first, second = (results_on(program, worst).by_image for _ in range(2))
        return any(gauge.gap((first[key], second[key])) > _CHANGED for key in first.keys() & second.keys())
    return False


def _with_tensors(
    verdict: Verdict, reruns: Reruns, program: Program, weigh: Weigh, boxes_only: bool
) -> Verdict | str | None:
    """None if they cannot be seen, or a note if they say nothing of these results."""
    case = sampled(Case(verdict, boxes_only))[0]
    with guessing():
        bare, own = Imitation(case, reruns), reruns.model.settings
        if not bare.telling or not (verdict.status is Status.DIFFERENT or bare.is_noticeable):
            return None
        paths = {key: reruns.paths[key] for key in varied(bare.telling, case.sizes)}
        expected = fed(Photograph(next(iter(paths.values())), own.bit_depth), own, [])[0].shape
        shape = expected if own.layout == "nchw" else (*expected[1:], expected[0])
        try:
            sightings = watch(program, paths, shape, own.bit_depth)
        except SamesightError as error:
            return f"The program's tensors were not seen: {error}"
        if not sightings or isinstance(sightings, str):
            return sightings if isinstance(sightings, str) else None
        if any(bare.gauge.gap((case.pairs[x.key][CANDIDATE], x.result)) > _CHANGED for x in sightings):
            return _ALONE
        return _Inquiry(verdict, case, bare, reruns, sightings, weigh).concluded(recovered(sightings, own))
    return None


class _Inquiry:
    def __init__(
        self,
        verdict: Verdict,
        case: Case,
        bare: Imitation,
        reruns: Reruns,
        sightings: Sequence[Sighting],
        weigh: Weigh,
    ) -> None:
        self._verdict, self._case, self._bare, self._reruns = verdict, case, bare, reruns
        self._sightings, self._weigh = sightings, weigh
        self._doubts: list[str] = []

    def concluded(self, recovery: Recovery) -> Verdict:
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
        for count, share in _CLEARLY:
            if len(options) > 1:
                gaps = [self._gap(option, count) for option in options]
                options = [x for x, gap in zip(options, gaps, strict=True) if share * gap <= min(gaps)]
        certain = [trial for trial in trials if all(trial in option for option in options)]
        for trial in (trial for trial in options[0] if trial not in certain):
            if self._matters(trial, options[0]):
                self._doubts.append(
                    f"The program {self._deed(trial, trials)}. Its results do not show whether its own model was "
                    "converted to take that. If it was, give that file as the model."
                )
        return certain

    def _gap(self, account: Account, count: int) -> float:
        """In the results on so many images. Without any, in the outputs, which a fault of the output code spares."""
        if count:
            return self._bare.distance(account, self._bare.telling[:count])
        return Stages(self._sightings, self._reruns, self._bare.gauge, account).output_error()

    def _matters(self, trial: Trial, account: Account) -> bool:
        """Whether the reference's results feel it."""
        if is_a_matter_of_taste(trial, self._reruns.model) and self._verdict.status is not Status.DIFFERENT:
            return False
        keys = self._bare.telling[: _CLEARLY[-1][0]]
        both = [self._bare.pairs(each, keys) for each in (account, [x for x in account if x is not trial])]
        if not (both[0] and both[1]):
            return True
        gaps = [self._bare.gauge.gap((both[0][key][REFERENCE], both[1][key][REFERENCE])) for key in keys]
        if sum(gap > NOTICEABLE for gap in gaps) >= min(len(keys), 2) and trial.id != ROUNDING:
            return True
        return (
            self._verdict.status is Status.DIFFERENT
            and float(np.mean(gaps)) > self._bare.distance([], keys) / 2
        )

    def _deed(self, trial: Trial, account: Account) -> str:
        own = self._reruns.model.settings
        return deed_of(trial, own, changed(own, account))

    def _with_known_input(self, account: Account, pairs: Pairs) -> Verdict:
        verdict, case, bare = self._verdict, self._case, self._bare
        faulty = [trial for trial in account if self._matters(trial, account)]
        sides = case.with_pairs(pairs).verdict
        # The reference's raw outputs are from before the change.
        images = {
            key: replace(info, outputs=None) for key, info in sides.reference.images.items() if key in pairs
        }
        left = self._weigh(replace(sides.reference, images=images), sides.candidate) if account else verdict
        stages = Stages(self._sightings, self._reruns, bare.gauge, account)
        is_sound = stages.has_sound_network()
        left = with_imitation(
            left,
            self._reruns.under(account),
            case.boxes_only,
            tried=lambda trial: trial.aspect in _BUILT_IN and not is_sound,
        )
        left = stages.with_parts(left, case) if _is_open(left) else left
        if not faulty:
            # A harmless difference of the input is noise, which may have hidden a fault that shows without it.
            found = {key: getattr(left, key) for key in ("faults", "causes", "clues", "parts") if left.faults}
            whole = verdict.decided(**found) if account else left
            return whole.decided(doubts=[*whole.doubts, *self._doubts])
        complete = not left.faults or any(cause.complete for cause in left.causes)
        is_whole = complete and case.whole is None and not self._doubts
        rest = left.causes[0].rest if left.causes else (left.reference, left.candidate)
        causes = [*(self._cause(trial, account, left) for trial in faulty), *left.causes]
        return verdict.decided(
            faults=verdict.faults or [_OTHER_INPUT],
            causes=tuple(replace(x, complete=complete, rest=rest if is_whole else None) for x in causes),
            clues=(
                *(x.replace("No known cause.", "No known cause for the rest.") for x in left.clues),
                *self._doubts,
            ),
            parts=left.parts,
        )

    def _cause(self, trial: Trial, account: Account, left: Verdict) -> Cause:
        cause = self._bare.cause(trial, account, agreement(self._verdict), agreement(left))
        share = self._bare.share(account, self._bare.keys)
        falls = f" With that allowed for, the difference falls by {1 - share:.0%}" if share < 0.9 else ""
        ending = "." * bool(falls) if left.faults else ", and no fault is left." * bool(falls)
        details = {
            "evidence": f"It was seen in the input tensor.{falls}{ending}",
            "difference_left": round(share, 3),
        }
        return replace(
            cause,
            id="resize_mode" if trial.id == ROUNDING else cause.id,
            details={**cause.details, **details},
        )

    def _with_unknown_input(self, recovery: Recovery) -> Verdict:
        """No trial gives its tensors, or the reference cannot take them."""
        deeds = [
            *(self._deed(x, recovery.trials) for x in recovery.trials if x.id != ROUNDING),
            *recovery.seen,
        ]
        stages = Stages(self._sightings, self._reruns, self._bare.gauge, recovery.trials)
        seen = " ".join(f"The program {deed}." for deed in deeds * (recovery.is_whole or bool(recovery.seen)))
        own = self._reruns.model.settings
        placements = recovery.placements or [
            fed(x.photograph, own, recovery.trials)[1] for x in self._sightings
        ]
        if (share := stages.left_by_its_input(placements)) is not None:
            evidence = (
                f"Given the program's own input tensors, the reference comes {1 - share:.0%} nearer to its results. "
                + (seen or "No usual preprocessing gives those tensors.")
            )
            return self._verdict.decided(
                faults=self._verdict.faults or [_OTHER_INPUT], parts={"input": evidence}
            )
        found = with_imitation(self._verdict, self._reruns, self._case.boxes_only)
        # A port may resize by itself, and then gets the image as it is.
        is_whole_image = all(x.size == x.photograph.upright.size for x in self._sightings)
        is_strange = _STRANGE < recovery.error < np.inf and not own.preprocess
        if not found.faults and (is_strange or (seen and not is_whole_image)):
            doubt = (
                seen
                or f"The program's input tensors are {recovery.error:.0f} levels from any usual preprocessing."
            )
            return found.decided(doubts=[*found.doubts, f"{doubt} Its results do not show what that does."])
        if seen and _is_open(found):
            return replace(found, clues=(*found.clues, f"Seen in its input tensor, and not tried: {seen}"))
        return replace(found, notes=[*found.notes, seen]) if seen and not found.causes else found
