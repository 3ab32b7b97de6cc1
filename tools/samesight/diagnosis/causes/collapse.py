"""Faults that noise hides: where undoing one makes the difference collapse, it is there at any precision."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samesight.core.findings import Status
from samesight.core.fixes import TIGHT, Case, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.noise import FLOOR
from samesight.core.scenes import shuffled
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import trials as catalogue
from samesight.diagnosis.causes.exchange import SHOWN, Suspicion, growing, suspicion
from samesight.diagnosis.causes.leaning import leanings
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial
from samesight.diagnosis.causes.undoing import Undoing
from samesight.inputs.settings import Settings
from samesight.judge import judge

_log = logging.getLogger("samesight")
# In each round, so many trials are left, and are tried on so many images.
_ROUNDS = ((None, 1), (8, 3), (3, 6))
_CONFIRMING = (30, 100)
# A fault may leave most images as they were. It then needs this distance in two.
NOTICEABLE = 0.01
# A trial draws a quantiser's noise anew, and so may win by a little. It must leave no more of the distance than this.
_MOST_LEFT, _WORTH_CONFIRMING = 0.8, 0.9
# A gain of this many deviations is no fault yet, but withholds "same".
_DOUBTFUL = 2.0
# What is left must be the rounding of a port that is fit to use.
_MOST_LOST = 20.0
_COLLAPSES = "Other preprocessing takes away {:.0%} of the difference, so that is not rounding."
COMES_NEAR = "comes near it."
_FOLLOWS = "The port errs as the reference does when that gets a wrong input, and rounding would not."


def with_undone_fault(
    verdict: Verdict,
    reruns: Reruns,
    reference: Settings | None,
    boxes_only: bool,
    only: Sequence[Trial] | None = None,
    original: Reruns | None = None,
) -> Verdict:
    """With a fault and its cause, if one of the usual changes to preprocessing takes much of the difference away.

    reference: as for `with_causes_by_running`. only: what to try in place of those changes.
    original: the reference, if `reruns` runs the port and both can be run again.
    """
    case, keys = Case(verdict, boxes_only), _distinct_images(verdict)
    if not keys:
        return verdict
    undoing = Undoing(case, reruns, reference is not None, case.causes.levelled(case))
    apart = dict(zip(keys, undoing.distances([], keys).tolist(), strict=True))
    if not (
        verdict.measures.get("noise", 0) > FLOOR or sum(each > NOTICEABLE for each in apart.values()) > 1
    ):
        return verdict
    _log.info("Trying other preprocessing, in case noise hides a fault")
    # The images that differ most show a fault best, but those that differ wholly show no progress.
    screened = sorted((key for key in keys if apart[key]), key=lambda key: (apart[key] > 0.9, -apart[key]))
    screened.sort(key=lambda key: verdict.tallies[key].total < 2)
    trials = [
        *(catalogue.restoring(reruns.model.settings, reference) if reference else ()),
        *(
            catalogue.usual(reruns.model, reruns.has_exif(screened[: _ROUNDS[0][1]]))
            if only is None
            else only
        ),
    ]
    if verdict.status is not Status.DIFFERENT:
        # Such a fault leaves nothing that could pass for noise.
        trials = [trial for trial in trials if trial.id != "input_layout"]
    with np.errstate(all="ignore"):
        for most, count in _ROUNDS if screened else ():
            some = screened[:count]
            left = [undoing.distance([trial], some) / undoing.distance([], some) for trial in trials[:most]]
            trials = [
                trials[index] for index in np.argsort(left, kind="stable") if left[index] < _WORTH_CONFIRMING
            ]
        nearest = _confirmed(undoing, trials[0], keys) if trials and screened else None
        if nearest and _is_shown(nearest):
            fault = _COLLAPSES.format(1 - nearest.share)
        else:
            exchanged = suspicion(case, reruns, original, reference, keys) if original and reference else None
            if not exchanged or exchanged.deviations <= SHOWN:
                return _doubted(verdict, undoing, exchanged or nearest)
            nearest, fault = exchanged, _FOLLOWS
    trial, keys, share = nearest.trial, list(nearest.keys), nearest.share
    pairs = undoing.pairs([trial], keys)
    assert pairs is not None
    found = verdict.decided(faults=verdict.faults or [fault])
    before, after = judged(case, {key: case.pairs[key] for key in keys}), judged(case, pairs)
    cause = undoing.cause(trial, [trial], agreement(before), agreement(after))
    bare = (replace(side, images={}) for side in (after.reference, after.candidate))
    rest = judge(
        *bare, noise=verdict.noise, min_score=verdict.min_score, max_loss=_MOST_LOST, boxes_only=boxes_only
    )
    if not is_fixed(after) and (rest.faults or not rest.loss or rest.loss.estimate > _MOST_LOST):
        # It may only resemble the fault.
        return replace(found, clues=(f"No known cause, but a change of {cause.id} {COMES_NEAR}",))
    details = {**cause.details, "difference_left": round(share, 3)}
    return replace(found, causes=(replace(cause, complete=True, details=details, undone=after),), clues=())


def unless_leaning(verdict: Verdict, reruns: Reruns, trials: Sequence[Trial], boxes_only: bool) -> Verdict:
    """In doubt, if a noisy program's results are nearer to the reference's under one of these trials."""
    if verdict.faults or verdict.measures.get("noise", 0) <= FLOOR or not (keys := _distinct_images(verdict)):
        return verdict
    case = Case(verdict, boxes_only)
    undoing = Undoing(case, reruns, False, case.causes.levelled(case))
    nearest: dict[str, Suspicion] = {}
    with np.errstate(all="ignore"):
        for found in leanings(case, undoing, trials, keys):
            nearest.setdefault(found.trial.aspect, found)
    faulty = (
        each for each in nearest.values() if not catalogue.is_a_matter_of_taste(each.trial, reruns.model)
    )
    return _doubted(verdict, undoing, next(faulty, None))


def _distinct_images(verdict: Verdict) -> list[ImageId]:
    keys = [key for key, tally in verdict.tallies.items() if tally.total]
    return shuffled(verdict.distinct(keys))[: _CONFIRMING[-1]]


def _confirmed(undoing: Undoing, trial: Trial, every: list[ImageId]) -> Suspicion | None:
    """On as many images as it takes, unless the trial gains too little to tell from chance."""
    for keys in growing(every, _CONFIRMING):
        found = Suspicion.of(trial, keys, undoing.distances([], keys), undoing.distances([trial], keys))
        if not found.share < _WORTH_CONFIRMING:
            return None
        if _is_shown(found):
            break
    return found if _is_shown(found) or found.deviations > _DOUBTFUL else None


def _is_shown(found: Suspicion) -> bool:
    return found.share < TIGHT or (found.share < _MOST_LEFT and found.deviations > SHOWN)


def _doubted(verdict: Verdict, undoing: Undoing, found: Suspicion | None) -> Verdict:
    if found is None or verdict.faults:
        return verdict
    doubt = (
        f"The port's noise may hide a fault of its input: it agrees no worse {undoing.under(found.trial)}. "
        "Look at that setting, or check more images, or the port as it was before it was quantised."
    )
    return verdict.decided(doubts=[*verdict.doubts, doubt])
