"""Whether a noisy program's results lean towards the reference's under a usual fault of the input.

A program cannot be fed in another way, so its own noise stays in every distance, and no trial takes much away.
"""

from collections.abc import Sequence

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import REFERENCE, Case
from samesight.core.ids import ImageId
from samesight.diagnosis.causes.exchange import CLEARED, LEAST_PART, Suspicion
from samesight.diagnosis.causes.reruns import distance
from samesight.diagnosis.causes.trials import Trial
from samesight.diagnosis.causes.undoing import Undoing

# In each round, so many trials at most are tried on so many images.
# On a handful, noise decides their order, so one then leaves only for being clearly further off.
_ROUNDS = ((None, 2), (None, 6), (None, 14), (6, 30), (2, 100))


def leanings(
    case: Case, undoing: Undoing, trials: Sequence[Trial], every: Sequence[ImageId]
) -> list[Suspicion]:
    """The trials whose results are nearer to the program's than chance makes likely, the nearest first."""
    found: list[tuple[Suspicion, bool]] = []
    for most, count in _ROUNDS:
        if not trials:
            return []
        keys = every[:count]
        before = undoing.distances([], keys)
        tried = (_tried(case, undoing, trial, keys, before) for trial in trials[:most])
        found = sorted(filter(None, tried), key=lambda each: (not each[1], each[0].share))
        trials = [each.trial for each, _ in found]
    return [each for each, leans in found if leans]


def _tried(
    case: Case, undoing: Undoing, trial: Trial, keys: Sequence[ImageId], before: Floats
) -> tuple[Suspicion, bool] | None:
    """With whether the program leans that way. None if the trial is clearly further off, or is lost in the noise."""
    if (pairs := undoing.pairs([trial], keys)) is None:
        return None
    after = undoing.distances([trial], keys)
    moved = sum(distance(case.pairs[key][REFERENCE], pairs[key][REFERENCE]) for key in keys)
    found = Suspicion.of(trial, keys, before, after)
    is_further = found.deviations < -CLEARED or after.sum() > (1 + 1 / np.sqrt(len(keys))) * before.sum()
    if is_further or moved <= LEAST_PART * before.sum() or not before.any():
        return None
    # The more a trial moves the reference, the further a sound program lies from it, and the less can be chance.
    return found, found.deviations > CLEARED * max(1 - moved / before.sum(), 0)
