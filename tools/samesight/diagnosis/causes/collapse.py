"""Faults that noise hides: where undoing one makes the difference collapse, it is there at any precision."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samesight.core.findings import Status
from samesight.core.fixes import TIGHT, Case, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.noise import FLOOR
from samesight.core.scenes import scenes_of
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import trials as catalogue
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
_DEVIATIONS = 2.7
# What is left must be the rounding of a port that is fit to use.
_MOST_LOST = 20.0


def with_undone_fault(
    verdict: Verdict,
    reruns: Reruns,
    reference: Settings | None,
    boxes_only: bool,
    only: Sequence[Trial] | None = None,
) -> Verdict:
    """With a fault and its cause, if one of the usual changes to preprocessing takes much of the difference away.

    reference: as for `with_causes_by_running`. only: what to try in place of those changes.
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
        share, keys = _share_left(undoing, trials[0], keys) if trials and screened else (None, keys)
    if share is None:
        return verdict
    pairs = undoing.pairs(trials[:1], keys)
    assert pairs is not None
    fault = (
        f"Other preprocessing takes away {1 - share:.0%} of the difference, which rounding would not give up."
    )
    found = verdict.decided(faults=verdict.faults or [fault])
    before, after = judged(case, {key: case.pairs[key] for key in keys}), judged(case, pairs)
    cause = undoing.cause(trials[0], trials[:1], agreement(before), agreement(after))
    bare = (replace(side, images={}) for side in (after.reference, after.candidate))
    rest = judge(
        *bare, noise=verdict.noise, min_score=verdict.min_score, max_loss=_MOST_LOST, boxes_only=boxes_only
    )
    if not is_fixed(after) and (rest.faults or not rest.loss or rest.loss.estimate > _MOST_LOST):
        # It may only resemble the fault.
        return replace(found, clues=(f"No known cause, but a change of {cause.id} comes near it.",))
    details = {**cause.details, "difference_left": round(share, 3)}
    return replace(found, causes=(replace(cause, complete=True, details=details, undone=after),), clues=())


def _distinct_images(verdict: Verdict) -> list[ImageId]:
    keys = [key for key, tally in verdict.tallies.items() if tally.total]
    firsts = np.unique(scenes_of(keys, {**verdict.candidate.images, **verdict.reference.images}))
    return [keys[index] for index in np.random.default_rng(0).permutation(firsts)[: _CONFIRMING[-1]]]


def _share_left(undoing: Undoing, trial: Trial, keys: list[ImageId]) -> tuple[float | None, list[ImageId]]:
    """Of the distance, if the trial is beyond chance; and the images that show it."""
    for count in _CONFIRMING:
        before, after = (undoing.distances(trials, keys[:count]) for trials in ([], [trial]))
        share = float(after.sum() / before.sum())
        if share >= _MOST_LEFT:
            break
        # Wilcoxon's signed ranks.
        gains = ((before - after) / (before + after))[before != after]
        ranks = np.argsort(np.argsort(np.abs(gains))) + 1
        if share < TIGHT or np.sign(gains) @ ranks > _DEVIATIONS * np.linalg.norm(ranks):
            return share, keys[:count]
    return None, keys
