"""The search for causes in preprocessing, for a side that can be run again."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from samesight.core.findings import Status
from samesight.core.fixes import TIGHT, Case, Fix, Pairs, agreement, applied, is_fixed
from samesight.core.noise import Noise
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import trials as catalogue
from samesight.diagnosis.causes.proof import Proof, case_of, judged
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.diagnosis.causes.search import PARTS, close_fits, concluded, search
from samesight.diagnosis.causes.trials import Trial
from samesight.diagnosis.causes.undoing import Undoing
from samesight.inputs.settings import Settings

_log = logging.getLogger("samesight")
# What wrong preprocessing can look like in the results: a network passes a scale of its input on to its logits.
SYMPTOMS = PARTS | {"score_transform"}
_SCREENED = 3
_MOST_STEPS = 3
# Any change of input draws the noise anew, and may happen to pass. A cause also takes this part of the distance.
_MOST_LEFT = 0.7
_WORTH_A_LOOK = 0.9


def with_causes_by_running(
    verdict: Verdict, reruns: Reruns, reference: Settings | None, boxes_only: bool = False
) -> Verdict:
    """The verdict with its causes, in the results or in preprocessing.

    reference: the reference's settings, if `reruns` runs the candidate, which is then fixed. With None it runs
    the reference, which is given the fault until it matches recorded results.
    """
    if verdict.status is not Status.DIFFERENT:
        return verdict
    if verdict.precision == "int8":
        # Two runs of one quantised file agree closely, and int8's allowance would let a part of the fault pass.
        closely = _explained(replace(verdict, noise=Noise.stated("bf16")), reruns, reference, boxes_only)
        if any(cause.complete for cause in closely.causes):
            return replace(closely, noise=verdict.noise)
    return _explained(verdict, reruns, reference, boxes_only)


def _explained(verdict: Verdict, reruns: Reruns, reference: Settings | None, boxes_only: bool) -> Verdict:
    case = case_of(verdict, boxes_only)
    if case.verdict.status is not Status.DIFFERENT:
        return verdict
    in_results = search(case)
    settled = in_results.complete and in_results.causes[-1].id not in SYMPTOMS
    with np.errstate(all="ignore"):
        # A close fit may be a second fault, which hides the right trial, or a symptom, which that trial removes.
        fits = [] if in_results.complete else close_fits(case)
        searches = [
            _Search(case, reruns, reference is not None, each) for each in ([fits, []] if fits else [[]])
        ]
        restoring = list(catalogue.restoring(reruns.model.settings, reference)) if reference else []
        found = _first_proof(searches, restoring)
        if not (found or settled):
            _log.info("Trying other preprocessing, to find the cause")
            usual = catalogue.usual(reruns.model, reruns.has_exif(searches[0].worst))
            found = _first_proof(searches, [*restoring, *usual])
    explained = concluded(case, found or in_results)
    tried = () if found or in_results.complete else ("None of the usual changes to preprocessing fixes it.",)
    return replace(verdict, causes=explained.causes, clues=(*explained.clues, *tried))


def _first_proof(searches: Sequence["_Search"], trials: list[Trial]) -> Proof | None:
    return next(filter(None, (each.among(trials) for each in searches)), None)


def _apart(pairs: Pairs) -> float:
    return sum(distance(*pair) for pair in pairs.values())


class _Search(Undoing):
    def __init__(self, case: Case, reruns: Reruns, runs_candidate: bool, fixes: Sequence[Fix]) -> None:
        super().__init__(case, reruns, runs_candidate, fixes)
        self.worst = [key for key in case.verdict.worst_first() if case.verdict.tallies[key].total][
            :_SCREENED
        ]

    def among(self, trials: list[Trial]) -> Proof | None:
        for chosen in self._descent(trials) if trials and self.worst else ():
            nearer = self.distance(chosen, self.worst) <= _MOST_LEFT * self.distance([], self.worst)
            if nearer and (proof := self._prove(chosen)):
                return proof
        return None

    def _descent(self, trials: list[Trial]) -> Iterator[list[Trial]]:
        """Adds or exchanges one trial at a time, while that brings the worst images nearer."""
        chosen: list[Trial] = []
        for _ in range(_MOST_STEPS):
            options = [
                [*(kept for kept in chosen if kept.aspect != trial.aspect), trial]
                for trial in trials
                if not chosen or trial.aspect != chosen[-1].aspect
            ]
            for keys in (self.worst[:1], self.worst):
                bar = _WORTH_A_LOOK * self.distance(chosen, keys)
                options = [option for option in options if self.distance(option, keys) < bar]
            if not options:
                return
            chosen = min(options, key=lambda option: self.distance(option, self.worst))
            yield chosen

    def _prove(self, trials: list[Trial]) -> Proof | None:
        """On all images. What is left must be nothing, or faults that the results show."""
        keys = list(self._case.pairs)
        pairs = self.pairs(trials, keys)
        if not pairs or self.distance(trials, keys) > _MOST_LEFT * self.distance([], keys):
            return None
        verdict = judged(self._case, pairs)
        rest = Proof((), (), verdict) if is_fixed(verdict) else search(replace(self._case, verdict=verdict))
        if (
            not rest.complete
            or not all(fix.tight for fix in rest.fixes)
            or PARTS & {c.id for c in rest.causes}
        ):
            return None
        causes, left = [], _apart(applied(rest.fixes, pairs))
        for trial in trials:
            others = [other for other in trials if other is not trial]
            pairs = self.pairs(others, keys)
            pairs = pairs and applied(rest.fixes, pairs)
            without = judged(self._case, pairs) if pairs else self._case.verdict
            # Wide tolerances can pass a side that lacks this trial, and is still far from the other.
            # And by chance, noise can fail one that is no further.
            if pairs and left >= (TIGHT if is_fixed(without) else _MOST_LEFT) * _apart(pairs):
                return self._prove(others) if others else None
            causes.append(self.cause(trial, trials, agreement(without), agreement(rest.verdict)))
        return rest._replace(causes=sorted([*causes, *rest.causes], key=lambda cause: cause.before))
