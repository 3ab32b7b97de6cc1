"""A wrong input under heavy noise, found by feeding each side as the other is fed.

Undoing a fault draws a quantiser's noise anew, which can hide what it gains. With both sides run both ways, each
run's own noise counts once for the fault and once against it, and only the reference's exact response is left.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import Case, applied
from samesight.core.ids import ImageId
from samesight.core.statistics import signed_ranks
from samesight.diagnosis.causes import trials as catalogue
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.diagnosis.causes.trials import Trial
from samesight.inputs.settings import Settings

_COUNTS = (6, 30, 100)
SHOWN = 2.7
"""The deviations that show a fault."""
CLEARED = 1.645
"""Those that clear a port, or the other way put it in doubt."""
LEAST_PART = 0.2
"""A change that moves the reference by less than this part of the sides' difference is lost in it."""
# Noise that is drawn anew is not this many times as large, so this clears a port where ranks have too few images.
_FAR_WORSE = 2


class Exchange(NamedTuple):
    of_port: Trial
    """It undoes the fault, if there is one."""
    of_reference: Trial
    """It makes the same fault."""


class Suspicion(NamedTuple):
    trial: Trial
    keys: Sequence[ImageId]
    deviations: float
    share: float
    """Of the distance, that undoing leaves."""

    @classmethod
    def of(cls, trial: Trial, keys: Sequence[ImageId], before: Floats, after: Floats) -> "Suspicion":
        """From each image's distance without the trial and with it."""
        return cls(trial, keys, signed_ranks(before, after), float(after.sum() / before.sum()))


def growing(every: Sequence[ImageId], counts: Sequence[int]) -> Iterator[Sequence[ImageId]]:
    """The first so many, for as long as there are more."""
    return (every[:count] for count in sorted({min(count, len(every)) for count in counts}))


def suspicion(
    case: Case, port: Reruns, original: Reruns, reference: Settings, keys: Sequence[ImageId]
) -> Suspicion | None:
    """The strongest that these images do not clear the port of. reference: the settings that `original` ran with."""
    found = (_weighed(case, port, original, each, keys) for each in _exchanges(port, reference))
    return max(filter(None, found), key=lambda each: each.deviations, default=None)


def _exchanges(port: Reruns, reference: Settings) -> Iterator[Exchange]:
    own = port.model.settings
    mirrors = {trial.id: trial for trial in catalogue.restoring(reference, own)}
    for trial in catalogue.restoring(own, reference):
        if trial.id in mirrors and not catalogue.is_a_matter_of_taste(trial, port.model):
            yield Exchange(trial, mirrors[trial.id])
    # The port's own graph may swap them. No other hidden fault is its own inverse, and so can be given to both sides.
    if own.channels == reference.channels != "gray":
        yield Exchange(*(list(catalogue.swaps(side))[-1] for side in (own, reference)))


def _weighed(
    case: Case, port: Reruns, original: Reruns, exchange: Exchange, every: Sequence[ImageId]
) -> Suspicion | None:
    for keys in growing(every, _COUNTS):
        if (apart := _distances(case, port, original, exchange, keys)) is None:
            return None
        as_it_is, undone, imitated, both, of_reference = apart
        deviations, helped = signed_ranks(as_it_is + both, undone + imitated), signed_ranks(as_it_is, undone)
        is_cleared = min(deviations, helped) < -CLEARED or undone.sum() > _FAR_WORSE * as_it_is.sum()
        if is_cleared or of_reference.sum() <= LEAST_PART * as_it_is.sum():
            return None
        if exchange.of_port.aspect == "scaling":
            # A port whose graph makes up for a gain or an offset follows the reference too.
            deviations = min(deviations, helped)
        if deviations > SHOWN:
            break
    return Suspicion(exchange.of_port, keys, deviations, float(undone.sum() / max(as_it_is.sum(), 1e-12)))


def _distances(
    case: Case, port: Reruns, original: Reruns, exchange: Exchange, keys: Sequence[ImageId]
) -> Floats | None:
    """By image: as it is, with the port changed, with the reference changed, with both, and between the references."""
    undone = port.results([exchange.of_port], keys)
    imitated = None if undone is None else original.results([exchange.of_reference], keys)
    if undone is None or imitated is None:
        return None
    references, candidates = ({key: case.pairs[key][side] for key in keys} for side in (0, 1))
    fixes = case.causes.levelled(case)
    pairs = [
        applied(fixes, {key: (first[key], second[key]) for key in keys}).values()
        for first in (references, imitated.by_image)
        for second in (candidates, undone.by_image)
    ]
    own = [distance(references[key], imitated.by_image[key]) for key in keys]
    return np.array([*([distance(*pair) for pair in each] for each in pairs), own])
