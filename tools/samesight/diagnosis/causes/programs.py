"""The causes in a program of which only the results are known. The reference is given its fault."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from samesight.core.findings import Cause, Status, part_of
from samesight.core.fixes import REFERENCE, TIGHT, Case, Fix, agreement, applied, is_fixed
from samesight.core.noise import Noise
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import families, parts, pictures, readings
from samesight.diagnosis.causes.collapse import NOTICEABLE, unless_leaning, with_undone_fault
from samesight.diagnosis.causes.deeds import at_other_sizes, at_the_far_corner, to_strides
from samesight.diagnosis.causes.imitation import EXACT, Account, Imitation
from samesight.diagnosis.causes.preprocessing import SYMPTOMS
from samesight.diagnosis.causes.proof import Proof, judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.sampling import sampled
from samesight.diagnosis.causes.search import PARTS, as_shown, close_fits, guessing, search
from samesight.diagnosis.causes.trials import Trial, is_a_matter_of_taste, of_bytes, usual
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap

_log = logging.getLogger("samesight")
# A trial that leaves less of the gap than this has met a fault, and not noise.
_MOST_LEFT = 0.7
_TOUCHY = (
    "A change of the pixels by one level moves this model's own results more, so these results cannot show "
    "a fault. Let the program show its tensors, or give the model in float."
)
LIKELY = "A fault is likely in the input code"
_NOTHING_HELPS = "None of the usual changes to preprocessing fixes it."


@dataclass
class ProgramCase:
    """A verdict on a program, and the reference that can be run again. All that looks into it shares these."""

    verdict: Verdict
    reruns: Reruns
    boxes_only: bool
    nearest: Account = field(default_factory=list)
    """What the latest search came to, whether or not that was a cause."""

    @cached_property
    def sample(self) -> tuple[Case, list[str]]:
        return sampled(Case(self.verdict, self.boxes_only))

    @property
    def case(self) -> Case:
        return self.sample[0]

    @cached_property
    def bare(self) -> Imitation:
        """With no fix of the results."""
        return Imitation(self.case, self.reruns)


def is_explained(verdict: Verdict) -> bool:
    return any(cause.complete and cause.id not in SYMPTOMS for cause in verdict.causes)


def is_open(verdict: Verdict) -> bool:
    return verdict.status is Status.DIFFERENT and not is_explained(verdict)


def diagnosis_of(verdict: Verdict) -> dict[str, Any]:
    """The fields that say why it differs, for another verdict on the same program."""
    return {key: getattr(verdict, key) for key in ("causes", "parts", "may_be_exported", "inputs", "clues")}


def with_imitation(
    subject: ProgramCase, *, tried: Callable[[Trial], bool] = bool, start: Sequence[Trial] = ()
) -> Verdict:
    """With a fault wherever another way to feed or read the reference gives the program's results.

    tried: whether a change of the input is worth a trial. start: those that are known to be needed.
    """
    verdict = subject.verdict
    if not verdict.findings:
        return verdict
    case, notes = subject.sample

    def faulty(proof: Proof) -> Verdict:
        fault = f"Given the same fault, {proof.causes[0].id}, the reference gives the program's results."
        found = as_shown(verdict.decided(faults=verdict.faults or [fault]), case, proof, notes)
        # Two lots of junk differ in ways that say nothing.
        return (
            replace(found, clues=())
            if proof is not shown and proof.causes[0].id == "output_layout"
            else found
        )

    differs = verdict.status is Status.DIFFERENT
    shown = _in_results(case, differs)
    # Some fix brings any junk a little nearer.
    kept = (
        Proof((), (), case.verdict) if differs and not (shown.complete or agreement(shown.verdict)) else shown
    )
    unproven = faulty(kept) if kept.causes else as_shown(verdict, case, kept, notes) if differs else verdict
    with guessing():
        inquiry = _Inquiry(subject, shown, tried, start)
        proof = inquiry.proof()
        subject.nearest = inquiry.nearest
        return faulty(proof) if proof else inquiry.with_nearest(verdict, unproven)
    return unproven


def _in_results(case: Case, differs: bool) -> Proof:
    proof = search(case) if differs and not is_fixed(case.verdict) else Proof((), (), case.verdict)
    for fix in case.causes.certain(case.pairs) if not proof.causes else ():
        after = judged(case, applied([fix], case.pairs))
        cause = Cause(
            fix.id, fix.text, agreement(case.verdict), agreement(after), is_fixed(after), (), fix.details
        )
        return Proof([fix], [cause], after)
    return proof


class _Inquiry:
    def __init__(
        self, subject: ProgramCase, shown: Proof, tried: Callable[[Trial], bool], start: Sequence[Trial]
    ) -> None:
        """shown: what the results show by themselves."""
        case, reruns = subject.case, subject.reruns
        self._case, self._reruns, self._shown = case, reruns, shown
        self._tried, self._start = tried, start
        self._differs = case.verdict.status is Status.DIFFERENT
        self._passes = subject.verdict.status is not Status.DIFFERENT
        self._is_quantised = case.verdict.noise.precision == "int8"
        self._ids = {cause.id for cause in shown.causes}
        self._bare = self._beside = subject.bare
        self._left = Imitation(case, reruns, shown.fixes) if shown.fixes else self._bare
        is_sound = shown.complete or not self._differs
        self._is_explained = is_sound and not self._ids & SYMPTOMS and not self._left.is_noticeable
        self.nearest: Account = []
        self._doubt = ""
        self._doubtful_parts: set[str | None] = set()

    def proof(self) -> Proof | None:
        bare = self._bare
        if not (bare.screened and any(bare.contents.values())) or (self._is_explained and not self._ids):
            return None
        ways, fitted = self._readings()
        read = bare.search(ways, fitted)
        # What the results show stands, unless this is clearly closer, or says in one what they say in several.
        shown = self._left.distance([], bare.screened) if self._ids and self._shown.complete else np.inf
        is_closer = bare.distance(read, bare.screened) < shown / 2 - NOTICEABLE / 10
        read = read if is_closer or len(read) < len(self._ids - PARTS) else []
        proof = self._proven(bare, read) if self._is_explained or bare.unexplained(read) <= EXACT else None
        if proof or self._is_explained or self._doubt:
            return proof
        _log.info("Trying other preprocessing, to find the cause")
        if fixes := self._fixes():
            self._beside = Imitation(self._case, self._reruns, fixes)
        beside, own = self._beside, self._reruns.model.settings
        if beside.screened:
            fitted = [
                x for x in families.of_inputs(own) if self._tried(x.trial(np.array(x.starts[0]) + x.steps))
            ]
            self.nearest = beside.search([*filter(self._tried, self._inputs()), *ways], fitted, self._start)
        return self._proven(beside, self.nearest) or self._proven(bare, read)

    def _fixes(self) -> Sequence[Fix]:
        """Those of the results' own that are no symptom, if they take much of the gap away."""
        fixes = self._shown.fixes if self._shown.complete else close_fits(self._case)
        fixes = [fix for fix in fixes if fix.id not in SYMPTOMS]
        keys = self._bare.keys
        left = Imitation(self._case, self._reruns, fixes).distance([], keys) if fixes else np.inf
        return fixes if left < self._bare.distance([], keys) / 2 else ()

    def _readings(self) -> tuple[list[Trial], list[families.Family]]:
        key, reruns = self._bare.screened[0], self._reruns
        ways, fitted = list[Trial](), list[families.Family]()
        if isinstance(example := self._case.pairs[key][REFERENCE], Detections):
            ways += readings.of_detections(reruns.pipeline.decoder, reruns.settings, example)
        if isinstance(example, SegmentationMap):
            ways += readings.of_maps(reruns.settings, reruns.outputs([], key)[0])
        if self._differs:
            outputs = reruns.outputs([], key)[0]
            ways += readings.of_outputs(outputs)
            fitted += [families.of_quantisation(step)] if (step := readings.step_of(outputs)) else []
        return ways, fitted

    def _inputs(self) -> Iterator[Trial]:
        """Some faults leave nothing that could pass for the same, and are tried only on a difference."""
        model, screened = self._reruns.model, self._beside.screened
        own, has_exif = model.settings, self._reruns.has_exif
        yield from (
            each for each in usual(model, has_exif(screened)) if self._differs or each.id != "input_layout"
        )
        if own.preprocess is None and own.resize == "letterbox":
            yield from (at_the_far_corner(own), *to_strides(own))
        yield from at_other_sizes(own, max(map(math.prod, self._case.sizes.values()), default=0))
        yield from pictures.of_colours()
        if self._differs:
            yield from of_bytes(own)
            yield from pictures.of_rows({width for width, _ in self._case.sizes.values()})
            if not all(has_exif([key]) for key in screened):
                yield from pictures.of_turns()

    def _proven(self, imitation: Imitation, account: Account) -> Proof | None:
        """On all images, it leaves next to nothing, and no other cause does."""
        case, keys = self._case, imitation.keys
        if not account or imitation.unexplained(account) > 2 * TIGHT:
            return None
        account, rival = imitation.settled(imitation.needed(account))
        pairs = imitation.pairs(account, keys)
        if not pairs or imitation.unexplained(account, keys) > TIGHT or self._only_silences(imitation):
            return None
        if not imitation.is_specific(account):
            return None
        if any(each and all(map(self._is_free, each)) for each in (account, rival)):
            self._is_explained = True
            return None
        if rival:
            names = (" with ".join(trial.id for trial in each) for each in (account, rival))
            self._doubt = "These images do not tell {} from {}: each gives the program's results.".format(
                *names
            )
            self._doubtful_parts = {part_of(trial.id) for trial in (*account, *rival)}
            return None
        share, verdict = imitation.share(account, keys), judged(case, pairs)
        if share <= EXACT and self._is_quantised:
            # Two runs of one quantised file agree closely, and int8's allowance would let a second fault pass.
            closely = judged(replace(case, verdict=replace(verdict, noise=Noise.stated("bf16"))), pairs)
            verdict = closely if is_fixed(closely) else verdict
        rest = _in_results(replace(case, verdict=verdict), differs=True)
        causes = []
        # Beside a fault, what libraries differ in is none.
        faulty = [trial for trial in account if not is_a_matter_of_taste(trial, self._reruns.model)]
        for trial in faulty if faulty or rest.causes else account:
            others = imitation.pairs([other for other in account if other is not trial], keys)
            without = judged(case, applied(rest.fixes, others)) if others else case.verdict
            cause = imitation.cause(trial, account, agreement(without), agreement(rest.verdict))
            details = {**cause.details, "difference_left": round(share, 3)}
            causes.append(replace(cause, complete=rest.complete, details=details))
        return rest._replace(causes=[*causes, *rest.causes])

    def _is_free(self, trial: Trial) -> bool:
        """Programs choose their own, and the verdict has weighed what it does."""
        if trial.id in ("nms_threshold", "nms_across_classes"):
            return not self._differs
        return (self._passes or not self._differs) and is_a_matter_of_taste(trial, self._reruns.model)

    def _only_silences(self, imitation: Imitation) -> bool:
        """Whether all the evidence is that some images have no results, and they have something else in common."""
        changed = dict(zip(imitation.keys, imitation.distances([], imitation.keys) > NOTICEABLE, strict=True))
        keys = [key for key in changed if changed[key] or imitation.contents[key]]
        return not any(changed[key] and imitation.contents[key] for key in keys) and bool(
            parts.description(self._case, keys, np.array([changed[key] for key in keys]))
        )

    def with_nearest(self, verdict: Verdict, unproven: Verdict) -> Verdict:
        """Where nothing gives the program's results, the nearest trial may still show that there is a fault."""
        if self._is_explained:
            return unproven
        first = [x for x in self.nearest if part_of(x.id) == "input" and not self._is_free(x)][:1]
        is_shown = bool(self._ids) and self._shown.complete
        if self._doubt:
            doubted = _with_another_fault(unproven, self._doubt)
            part, *others = self._doubtful_parts
            evidence = "Every change that reproduces its results is in that code."
            return replace(doubted, parts={part: evidence}) if part and not others else doubted
        if is_shown and not self._ids & SYMPTOMS:
            # What the results show is there, and must not cover a fault of the input.
            hidden = first and self._beside.share(first, self._beside.keys) < _MOST_LEFT
            return _with_another_fault(unproven, self._likely(first)) if hidden else unproven
        if first and (self._is_quantised or not is_shown):
            undone = with_undone_fault(verdict, self._reruns, None, self._case.boxes_only, first)
            # A quantiser's noise is drawn anew in the program, and no trial takes that away.
            if self._is_quantised and undone.causes and not self._beside.settled(first)[1]:
                return undone
            if (undone.causes or undone.clues) and not is_shown:
                return _with_another_fault(unproven, self._likely(first))
        if self._is_quantised and verdict.faults and not self._ids and self._bare.is_mere_rounding():
            return verdict.decided(faults=(), doubts=[*verdict.doubts, _TOUCHY])
        trials = [each for each in usual(self._reruns.model, False) if each.id != "input_layout"]
        trials += pictures.of_tones()
        unproven = unless_leaning(
            unproven, self._reruns, [*filter(self._tried, trials)], self._case.boxes_only
        )
        return replace(unproven, clues=(*unproven.clues, _NOTHING_HELPS)) if unproven.clues else unproven

    def _likely(self, account: Account) -> str:
        if not self._beside.is_specific(account):
            return "Other input comes no nearer to its results than to those of other images, so it shows no cause."
        return (
            f"{LIKELY}: a change of {account[0].id} takes away "
            f"{1 - self._beside.share(account):.0%} of the difference on the worst images, too little to name it."
        ) + " If the program is quantised, give --precision int8." * (not self._is_quantised)


def _with_another_fault(verdict: Verdict, clue: str) -> Verdict:
    faults = verdict.faults or [
        "Feeding the reference in another way takes away much of the difference, so that is not rounding."
    ]
    causes = tuple(replace(cause, complete=False, rest=None) for cause in verdict.causes)
    return verdict.decided(faults=faults, causes=causes, clues=(*verdict.clues, clue))
