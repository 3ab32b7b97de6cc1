"""Faults in the values of dense maps whose pixels are in place."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Fix, Pairs, on_side
from samesight.core.pixels import grid_points
from samesight.core.statistics import expit
from samesight.core.value_fits import Account, straight_lines
from samesight.tasks.dense.grids import mismatch, overlay

_POINTS = 64
# Of the difference, a right account leaves less than this under any noise that a port can be used with.
_MOST_LEFT = 0.4
# A freer account must leave this part of what a simpler one does.
_BETTER = 0.7


def _points(sample: Pairs) -> Floats:
    """(2, N, channels), or empty."""
    overlays = (overlay(*pair) for pair in sample.values() if not mismatch(*pair))
    each = [np.array([grid_points(np.atleast_3d(side), _POINTS) for side in both[:2]]) for both in overlays]
    alike = [both.reshape(2, -1, both.shape[-1]) for both in each if both.shape[-1] == each[0].shape[-1]]
    return np.concatenate(alike, axis=1, dtype=np.float64) if alike else np.empty((2, 0, 0))


def _fix(account: Account, tight: bool) -> Fix:
    change = on_side(account.side, lambda _, own: own.with_values(account.change(own.values)))
    return Fix(account.id, account.text, change, account.details, tight)


def channel_fixes(sample: Pairs) -> Iterator[Fix]:
    first, second = _points(sample)
    if first.shape[1] != 3:
        return
    unlike = 1 - np.abs(np.corrcoef(first.T, second.T)[:3, 3:])
    order = list(min(permutations(range(3)), key=lambda each: unlike[range(3), each].sum()))
    if unlike[range(3), order].sum() < _MOST_LEFT * unlike.trace():
        spelled = "".join("RGB"[order.index(place)] for place in range(3))
        text = f"The candidate's images are {spelled}, where the reference's are RGB."
        account = Account("output_channels", text, lambda x: x[..., order] if x.ndim == 3 else x)
        yield _fix(account._replace(details={"order": spelled.lower()}), tight=True)


def value_fixes(sample: Pairs) -> Iterator[Fix]:
    points = _points(sample).reshape(2, -1)
    if not points.size:
        return

    def left(account: Account) -> float:
        changed = points.copy()
        changed[account.side] = account.change(points[account.side])
        # Over the reference's spread, which a change of the reference must not pass off as a gain.
        apart = np.abs(changed[1] - changed[0]).mean() / changed[0].std()
        return float(np.nan_to_num(apart, nan=np.inf))

    best, least = None, np.inf
    for account in _accounts(sample, *points):
        if (own := left(account)) < _BETTER * least:
            best, least = account, own
    before = left(Account("", "", np.asarray))
    if best and least < _MOST_LEFT * before:
        yield _fix(best, tight=least < TIGHT * before)


def _accounts(sample: Pairs, first: Floats, second: Floats) -> Iterator[Account]:
    """From the simplest to the freest."""
    own = [pair[CANDIDATE] for pair in sample.values()]
    quantity = own[0].quantity
    if quantity == "matte":
        yield Account("map_inverted", "The candidate's mattes are inverted.", lambda x: 1 - x)
    yield Account("score_transform", "The candidate lacks the reference's sigmoid.", expit)
    yield Account("score_transform", "The candidate has a sigmoid more than the reference.", expit, REFERENCE)
    for line in straight_lines(first, second, (each.values for each in own)):
        inverted = line._replace(id="map_inverted", text=f"The candidate's maps are inverted. {line.text}")
        yield inverted if line.details.get("gain", 0) < 0 else line
    if quantity == "depth" and min(first.min(), second.min()) > 0:
        product = float(np.median(first * second))
        text = (
            f"The candidate's values are {product:.4g} over the reference's: depth on one side is disparity."
        )
        yield Account("inverse_depth", text, lambda x: product / x, details={"product": product})
