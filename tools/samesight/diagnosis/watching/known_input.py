"""The verdict on a program whose input is known: each step of that which matters, and what is left without them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from samesight.core.findings import Cause, Status
from samesight.core.fixes import REFERENCE, TIGHT, Case, Pairs, agreement
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.imitation import Account
from samesight.diagnosis.causes.programs import ProgramCase, diagnosis_of
from samesight.diagnosis.causes.trials import Trial, is_a_matter_of_taste, matters_of_taste
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.arrangements import ROUNDING, roundings

OTHER_INPUT = "The program's input tensor is not the one that the model expects."
_OF_MAPPING = ("box_scale", "box_shift", "keypoint_scale", "mask_scale")
MOST_FELT = 24
"""A change is tried on so many images, to see whether the results feel it."""


def _is_free(subject: ProgramCase, trial: Trial) -> bool:
    return trial.id == ROUNDING or is_a_matter_of_taste(trial, subject.reruns.model)


def matters(subject: ProgramCase, trial: Trial, account: Account) -> bool:
    """Whether the reference's results feel it. What libraries differ in must make most of a difference."""
    bare, differs = subject.bare, subject.verdict.status is Status.DIFFERENT
    is_free = _is_free(subject, trial)
    if is_free and not differs:
        return False
    keys = bare.telling[:MOST_FELT]
    both = [bare.pairs(each, keys) for each in (account, [x for x in account if x is not trial])]
    if not (both[0] and both[1]):
        return True
    gaps = [bare.gauge.gap((both[0][key][REFERENCE], both[1][key][REFERENCE])) for key in keys]
    if not is_free and sum(gap > NOTICEABLE for gap in gaps) >= min(len(keys), 2):
        return True
    return differs and float(np.mean(gaps)) > bare.distance([], keys) / 2


def _weighed(case: Case, pairs: Pairs, weigh: Weigh) -> Verdict:
    sides = case.with_pairs(pairs).verdict
    # The reference's raw outputs are from before the change.
    images = {
        key: replace(info, outputs=None) for key, info in sides.reference.images.items() if key in pairs
    }
    return weigh(replace(sides.reference, images=images), sides.candidate)


def resized_alike(subject: ProgramCase, weigh: Weigh) -> Verdict | None:
    """The verdict if the reference resizes as the program's library does, where that leaves no fault.

    It is for results with no metric. Those are held to rounding, which would make our own guess at a filter the law.
    """
    model, bare = subject.reruns.model, subject.bare
    filters, sides = (
        [[], *([x] for x in own)] for own in (matters_of_taste(model), roundings(model.settings))
    )
    options = [[*first, *second] for first, second in product(filters, sides)]
    best = min(options, key=lambda option: bare.distance(option, bare.screened[:3]))
    if not best or bare.share(best) > TIGHT:
        return None
    whole = Case(subject.verdict, subject.boxes_only)
    if not (results := subject.reruns.results(best, whole.pairs)):
        return None
    verdict = _weighed(
        whole, {key: (results.by_image[key], pair[1]) for key, pair in whole.pairs.items()}, weigh
    )
    flags = " ".join(f"--{key} {value}" for trial in best for key, value in trial.changes.items())
    note = f"The program resizes as with {flags}, and so then did the reference. Libraries differ in that."
    if verdict.faults or verdict.skipped or subject.verdict.skipped:
        return None
    return verdict.decided(doubts=[*subject.verdict.doubts], notes=[*subject.verdict.notes, note])


class KnownInput:
    def __init__(self, subject: ProgramCase, account: Account, pairs: Pairs, weigh: Weigh) -> None:
        """pairs: the results under the account."""
        self._subject, self._account = subject, account
        left = _weighed(subject.case, pairs, weigh) if account else subject.verdict
        reruns = subject.reruns.under(account).afresh()
        self.rest = ProgramCase(left, reruns, subject.boxes_only) if account else subject

    def concluded(self, left: Verdict, seen: str, doubts: Sequence[str] = ()) -> Verdict:
        """left: what became of `rest`. seen: how the input came to be known."""
        verdict, account = self._subject.verdict, self._account
        faulty = [trial for trial in account if matters(self._subject, trial, account)]
        # Beside a fault, what libraries differ in is none.
        others = [trial for trial in faulty if not _is_free(self._subject, trial)]
        faulty = others if others or left.faults else faulty
        if not faulty:
            # A harmless difference of the input is noise, which may have hidden a fault that shows without it.
            found = {"faults": left.faults, **diagnosis_of(left)} if left.faults else {}
            whole = verdict.decided(**found) if account else left
            return whole.decided(doubts=[*whole.doubts, *doubts])
        if any(trial.id == "image_rotation" for trial in faulty):
            # We map results back into the turned image. A program that turns it by mistake maps them as if upright.
            left = replace(left, causes=tuple(x for x in left.causes if x.id not in _OF_MAPPING))
        complete = not left.faults or any(cause.complete for cause in left.causes)
        is_whole = complete and self._subject.case.whole is None and not doubts
        rest = left.causes[0].rest if left.causes else (left.reference, left.candidate)
        undone = left.causes[0].undone if left.causes else left
        causes = [*(replace(self._cause(x, left, seen), undone=undone) for x in faulty), *left.causes]
        return verdict.decided(
            faults=verdict.faults or [OTHER_INPUT],
            causes=tuple(replace(x, complete=complete, rest=rest if is_whole else None) for x in causes),
            clues=(
                *(x.replace("No known cause.", "No known cause for the rest.") for x in left.clues),
                *doubts,
            ),
            parts=left.parts,
            may_be_exported=left.may_be_exported,
        )

    def _cause(self, trial: Trial, left: Verdict, seen: str) -> Cause:
        bare, account = self._subject.bare, self._account
        cause = bare.cause(trial, account, agreement(self._subject.verdict), agreement(left))
        share = bare.share(account, bare.keys)
        falls = f" With that allowed for, the difference falls by {1 - share:.0%}" if share < 0.9 else ""
        ending = "." * bool(falls) if left.faults else ", and no fault is left." * bool(falls)
        details = {"evidence": f"{seen}{falls}{ending}", "difference_left": round(share, 3)}
        return replace(
            cause,
            id="resize_mode" if trial.id == ROUNDING else cause.id,
            details={**cause.details, **details},
        )
