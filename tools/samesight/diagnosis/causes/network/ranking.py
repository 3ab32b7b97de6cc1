"""The layers of a quantised port, by the loss that the rounding of each causes.

The layers are bisected: each group is quantised alone and run on the worst images, and the most harmful for its size
is split next. The top few, which may still be groups, are then measured on more images.
"""

import logging
import math
from collections.abc import Collection, Sequence

import numpy as np

from samesight.core.ids import ImageId
from samesight.core.trail import Cost, Ranking
from samesight.diagnosis.causes.network.attempts import Attempt
from samesight.diagnosis.causes.network.rounding import Rounding
from samesight.diagnosis.causes.reruns import distance

_log = logging.getLogger("samesight")
_MOST_RANKED, _MOST_SPLITS = 5, 24
_SEARCHED_IMAGES, _MEASURED_IMAGES = 3, 12
# With no rounding at all, the port must come this much nearer to the reference.
_MOST_LEFT = 0.5


def ranked(rounding: Rounding) -> Ranking | None:
    """None unless rounding is what makes the difference."""
    trials = rounding.trials
    keys = trials.keys[:_MEASURED_IMAGES]
    if not rounding.is_reproduced() or trials.left(rounding.in_float, keys, rounding.as_it_is) > _MOST_LEFT:
        return None
    _log.info("Ranking the layers by the loss that each causes")
    everything = set(range(len(rounding.operators)))
    layers = sorted(
        {*rounding.owners, *(place for place in everything if rounding.operators[place].has_weights)}
    )
    alone: dict[tuple[int, ...], Attempt] = {}

    def harm(group: tuple[int, ...], some: Sequence[ImageId]) -> float:
        """How far the results move when only these round."""
        if group not in alone:
            alone[group] = rounding.attempt(everything.difference(group))
        exact, rounded = rounding.in_float.results(some), alone[group].results(some)
        if exact is None or rounded is None:
            return 0.0
        return float(np.nan_to_num([distance(exact[key], rounded[key]) for key in some], nan=1.0).mean())

    # Independent errors add in squares, so a group of even layers has this much for each.
    def promise(group: tuple[int, ...]) -> float:
        return harm(group, keys[:_SEARCHED_IMAGES]) / math.sqrt(len(group))

    groups = _halves(tuple(layers))
    for _ in range(_MOST_SPLITS):
        groups.sort(key=promise, reverse=True)
        open_ones = [group for group in groups[:_MOST_RANKED] if len(group) > 1]
        if not open_ones:
            break
        groups.remove(open_ones[0])
        groups += _halves(open_ones[0])
    best = sorted(groups, key=promise, reverse=True)[:_MOST_RANKED]
    best.sort(key=lambda group: harm(group, keys), reverse=True)

    def loss(attempt: Attempt | None) -> float | None:
        found = trials.weighed(attempt, keys).loss
        return found.estimate if found else None

    whole = harm(tuple(layers), keys) or 1.0
    costs = [Cost(*_named(rounding, group), loss(alone[group]), harm(group, keys) / whole) for group in best]
    without = rounding.attempt({place for group in best for place in group})
    operators = [rounding.operators[place] for group in best for place in group]
    return Ranking(
        sorted(costs, key=lambda cost: -(cost.loss or 0)),
        len(layers),
        len(keys),
        (loss(None), loss(without)),
        trials.left(without, keys, rounding.as_it_is),
        rounding.simulation.how_to_leave_out(operators),
    )


def _halves(group: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [half for half in (group[: len(group) // 2], group[len(group) // 2 :]) if half]


def _named(rounding: Rounding, group: Collection[int]) -> tuple[list[str], list[str]]:
    operators = [rounding.operators[place] for place in group]
    return [each.name for each in operators], [each.kind for each in operators]
