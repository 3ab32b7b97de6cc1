"""Faults in the values of dense maps whose pixels are in place."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import value_fits
from samesight.core.fixes import TIGHT, Fix, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.core.pixels import grid_points, resized
from samesight.core.value_fits import Account, Sides
from samesight.tasks.dense.grids import mismatch, overlay
from samesight.tasks.dense.quantities import nominal_range, wrapped

_POINTS = 64
# Of the difference, a right account leaves less than this under any noise that a port can be used with.
_MOST_LEFT = 0.4
# Of the range. A value that is out of it by less may be rounded back in.
_BEYOND = 0.01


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


def wrap_fixes(pairs: Pairs) -> Iterator[Fix]:
    def places(pair: Pair) -> Array:
        first, second = pair
        is_alike = first.quantity == second.quantity == "image" and first.values.shape == second.values.shape
        return wrapped(first.values, second.values) if is_alike else np.zeros(1, bool)

    def change(_: ImageId, pair: Pair) -> Pair:
        if not (where := places(pair)).any():
            return pair
        first, second = (side.values for side in pair)
        (black, white), middle = nominal_range(second), np.mean(nominal_range(first))
        return pair[0], pair[1].with_values(np.where(where, np.where(first > middle, white, black), second))

    # Unrelated images have such values by chance, but not wherever one is out of range.
    hits = beyond = 0
    for pair in pairs.values():
        if (where := places(pair)).size > 1:
            black, white = nominal_range(pair[0].values)
            far = np.abs(pair[0].values - (black + white) / 2) > (0.5 + _BEYOND) * (white - black)
            hits, beyond = hits + int(np.sum(where & far)), beyond + int(far.sum())
    if hits > (1 - TIGHT) * beyond and np.median([_unlike(pair) for pair in pairs.values()]) < 1:
        text = (
            "The candidate's levels wrap around where they pass black or white, since they are not clipped."
        )
        yield Fix("output_overflow", text, change, tight=True)


def _unlike(pair: Pair) -> float:
    """1 less the correlation. An inverted image is at the opposite end too."""
    first, second = (resized(np.atleast_3d(side.values), (_POINTS, _POINTS))[..., 0].ravel() for side in pair)
    return 1 - float(np.nan_to_num(np.corrcoef(first, second)[0, 1]))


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
    if points[0][0].shape[1] == 3:
        yield from _lines_by_channel(first.reshape(-1, 3), second.reshape(-1, 3))


def _lines_by_channel(first: Floats, second: Floats) -> Iterator[Account]:
    lines = [value_fits.line_between(*sides) for sides in zip(first.T, second.T, strict=True)]
    if all(line and line[0] > 0 for line in lines):
        gains, offsets = np.array(lines).T
        text = (
            "The candidate's red, green and blue are {:.3g}, {:.3g} and {:.3g} times the reference's, "
            "plus {:.3g}, {:.3g} and {:.3g}, as when a mean and std are left in."
        ).format(*gains, *offsets)
        details = {"gain": gains.tolist(), "offset": offsets.tolist()}
        yield Account(
            "output_scale",
            text,
            lambda x, _: (x - offsets) / gains if x.shape[-1] == 3 else x,
            details=details,
        )
