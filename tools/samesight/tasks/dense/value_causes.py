"""Faults in the values of dense maps whose pixels are in place."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from samesight.base.arrays import Floats
from samesight.core import value_fits
from samesight.core.fixes import TIGHT, Fix, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.core.pixels import grid_points
from samesight.core.value_fits import Account, Sides
from samesight.tasks.dense.grids import mismatch, overlay

_POINTS = 64
# Of the difference, a right account leaves less than this under any noise that a port can be used with.
_MOST_LEFT = 0.4


def _points(sample: Pairs) -> list[Sides]:
    """For each image, both sides as (N, channels)."""

    def thinned(values: Floats) -> Floats:
        points = grid_points(np.atleast_3d(values), _POINTS)
        return points.reshape(-1, points.shape[-1]).astype(np.float64)

    overlays = (overlay(*pair) for pair in sample.values() if not mismatch(*pair))
    each = [(thinned(both.first), thinned(both.second)) for both in overlays]
    return [sides for sides in each if sides[0].shape[1] == each[0][0].shape[1]]


def _fix(account: Account, tight: bool) -> Fix:
    def change(_: ImageId, pair: Pair) -> Pair:
        first, second = account.applied(pair[0].values, pair[1].values)
        return pair[0].with_values(first), pair[1].with_values(second)

    return Fix(account.id, account.text, change, account.details, tight)


def channel_fixes(sample: Pairs) -> Iterator[Fix]:
    points = _points(sample)
    if not points or points[0][0].shape[1] != 3:
        return
    first, second = (side.reshape(-1, 3) for side in value_fits.pooled(points))
    unlike = 1 - np.abs(np.corrcoef(first.T, second.T)[:3, 3:])
    order = list(min(permutations(range(3)), key=lambda each: unlike[range(3), each].sum()))
    if unlike[range(3), order].sum() < _MOST_LEFT * unlike.trace():
        spelled = "".join("RGB"[order.index(place)] for place in range(3))
        text = f"The candidate's images are {spelled}, where the reference's are RGB."
        account = Account("output_channels", text, lambda x, _: x[..., order] if x.ndim == 3 else x)
        yield _fix(account._replace(details={"order": spelled.lower()}), tight=True)


def value_fixes(sample: Pairs) -> Iterator[Fix]:
    points = _points(sample)
    if points and (best := value_fits.best_account(points, _accounts(sample, points))):
        account, left = best
        if left < _MOST_LEFT:
            yield _fix(account, tight=left < TIGHT)


def _accounts(sample: Pairs, points: list[Sides]) -> Iterator[Account]:
    """From the simplest to the freest."""
    whole = [(first.values, second.values) for first, second in sample.values()]
    own, quantity = [second for _, second in whole], next(iter(sample.values()))[0].quantity
    first, second = value_fits.pooled(points)
    if quantity == "matte":
        yield Account("map_inverted", "The candidate's mattes are inverted.", lambda x, _: 1 - x)
    yield from value_fits.sigmoids()
    for line in value_fits.straight_lines(first, second, own):
        inverted = line._replace(id="map_inverted", text=f"The candidate's maps are inverted. {line.text}")
        yield inverted if line.details.get("gain", 0) < 0 else line
    if quantity == "depth" and min(first.min(), second.min()) > 0:
        product = float(np.median(first * second))
        text = (
            f"The candidate's values are {product:.4g} over the reference's: depth on one side is disparity."
        )
        yield Account("inverse_depth", text, lambda x, _: product / x, details={"product": product})
    yield from value_fits.thresholds(first, second, own)
    yield from value_fits.stretches(whole)
