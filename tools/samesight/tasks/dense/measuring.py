"""What differs between the two maps of one image."""

from itertools import product
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.core.findings import Finding, Outcome
from samesight.core.pixels import TURNS, grid_points
from samesight.tasks.dense.grids import Overlay, mismatch, overlay, resampled
from samesight.tasks.dense.quantities import BY_NAME, Quantity, Scores, wrapped
from samesight.tasks.dense.result import WHOLE, DenseMap

_POINTS, _POINTS_FOR_A_SHIFT = 24, 160
# Rounding is uneven, so one of this many tiles along each side may have this many times a map's tolerance.
_TILES, _IN_A_TILE, _LEAST_TILE = 8, 6, 8
_MOST_TILES = 0.75
# A shift that explains less of the squared differences is an accident of them.
_LEAST_EXPLAINED = 0.1
# Of the difference between two thumbnails, a flip that is no accident leaves less than this.
_THUMBNAIL, _LEFT_BY_A_FLIP = (16, 16), 0.4
# In a map's own units, so that no square overflows.
_WILD = 1e12


class Change(NamedTuple):
    quantity: Quantity
    error: float
    """In tolerances of scale 1."""
    usual: float
    """Likewise, over most of the map. A patch must not widen its own tolerance."""
    place: str
    """Where it is, if a tile has set it."""
    scores: Scores
    shift: tuple[float, float]
    """Of the candidate in x and y, in the overlay's pixels."""
    play: float
    points: Array
    """Both sides' values at a few places, as (2, N, channels)."""
    ends: tuple[tuple[float, float], ...]
    """Each side's lowest and highest value."""
    is_flipped: bool
    shows_something: tuple[bool, bool]
    resampled: bool
    wrapped: int
    """How many of an image's values are out of range on one side, and at the opposite end on the other."""


def comparable(first: DenseMap, second: DenseMap) -> Overlay | Finding:
    """The maps on the same pixels and in their quantity's units, or the difference that prevents that."""
    if problem := mismatch(first, second):
        return Finding(Outcome.DIFFERS, "other_shape", problem)
    if not all(np.isfinite(side.values).all() for side in (first, second)):
        # An infinite depth on both sides is the sky.
        sky = np.isposinf(first.values), np.isposinf(second.values)
        if first.quantity == "depth" and np.array_equal(*sky) and sky[0].any():
            return comparable(*(x.with_values(np.where(sky[0], 0, x.values)) for x in (first, second)))
        counts = [np.count_nonzero(~np.isfinite(side.values)) for side in (first, second)]
        text = f"{counts[0]:,} of the reference's values and {counts[1]:,} of the candidate's are not finite"
        return Finding(Outcome.DIFFERS, "not_finite", text)
    both = overlay(first, second)
    with np.errstate(over="ignore"):
        ours, theirs = BY_NAME[first.quantity].in_own_units(both.first, both.second)
    return both._replace(first=ours.clip(-_WILD, _WILD), second=theirs.clip(-_WILD, _WILD))


def measured(reference: DenseMap, candidate: DenseMap) -> Change | Finding:
    both, quantity = comparable(reference, candidate), BY_NAME[reference.quantity]
    if isinstance(both, Finding):
        return both
    first, second = both.first, both.second
    apart = np.abs(second - first)
    # An image's edges are its content. Those of the other maps waver, and a common move is looked for apart.
    if reference.quantity != "image":
        apart = (apart - both.play * np.minimum(_slopes(first), _slopes(second))).clip(0)
    usual = quantity.error(apart, first, second)
    errors = {"": usual}
    if reference.quantity != "matte" and min(apart.shape[:2]) >= _TILES * _LEAST_TILE:
        tiles = _by_tile(quantity, apart, first, second)
        usual = min(usual, _IN_A_TILE * float(np.quantile([*tiles.values()], _MOST_TILES)))
        errors |= tiles
    place = max(errors, key=errors.__getitem__)
    points = np.array([grid_points(np.atleast_3d(side), _POINTS) for side in (first, second)])
    return Change(
        quantity,
        errors[place] / quantity.tolerance,
        usual / quantity.tolerance,
        place,
        quantity.scores(first, second),
        fitted_shift(first, second),
        both.play,
        points.reshape(2, -1, points.shape[-1]),
        tuple((float(side.min()), float(side.max())) for side in (first, second)),
        errors[""] > 0 and _is_flipped(first, second),
        (quantity.shows_something(first), quantity.shows_something(second)),
        both.resampled,
        _count_wrapped(reference, candidate),
    )


def _count_wrapped(first: DenseMap, second: DenseMap) -> int:
    if first.quantity != "image" or first.size != second.size:
        return 0
    return int(np.sum(wrapped(first.values, second.values) | wrapped(second.values, first.values)))


def _slopes(plane: Array) -> Array:
    """At each pixel, the largest step to a neighbour along a row, plus that along a column."""
    padded = np.pad(plane, 1, mode="edge")
    across, down = np.abs(np.diff(padded[1:-1], axis=1)), np.abs(np.diff(padded[:, 1:-1], axis=0))
    return np.asarray(np.maximum(across[:, 1:], across[:, :-1]) + np.maximum(down[1:], down[:-1]))


def _is_flipped(*maps: Array) -> bool:
    first, second = (resampled(DenseMap(side, "image"), WHOLE, _THUMBNAIL) for side in maps)
    apart = np.abs(second - first).mean()
    flipped = min(np.abs(turn(second) - first).mean() for turn in TURNS.values())
    # A symmetric map may come nearer by its last bits.
    return bool(flipped < _LEFT_BY_A_FLIP * apart and apart > max(first.std(), second.std()) / 20)


def _by_tile(quantity: Quantity, *maps: Array) -> dict[str, float]:
    """A patch or a seam hardly moves the mean over a whole map."""
    rows, columns = (np.linspace(0, length, _TILES + 1).astype(int) for length in maps[0].shape[:2])
    errors = {}
    for row, column in product(range(_TILES), repeat=2):
        tile = np.s_[rows[row] : rows[row + 1], columns[column] : columns[column + 1]]
        place = f"{(column + 0.5) / _TILES:.0%} across and {(row + 0.5) / _TILES:.0%} down"
        errors[place] = quantity.error(*(each[tile] for each in maps)) / _IN_A_TILE
    return errors


def fitted_shift(first: Array, second: Array) -> tuple[float, float]:
    """Of the second in x and y, by Lucas and Kanade's least squares. It falls short beyond about a pixel.

    A gain and an offset are fitted beside it, since on a slope they would look like one.
    """
    if min(first.shape[:2]) < 3:
        return 0.0, 0.0
    inner, left, right, above, below = (
        [grid_points(side[part], _POINTS_FOR_A_SHIFT).ravel().astype(np.float64) for side in (first, second)]
        for part in (np.s_[1:-1, 1:-1], np.s_[1:-1, :-2], np.s_[1:-1, 2:], np.s_[:-2, 1:-1], np.s_[2:, 1:-1])
    )
    slopes = [(np.add(*before) - np.add(*after)) / 4 for before, after in ((left, right), (above, below))]
    terms, apart = np.array([*slopes, np.add(*inner), np.ones(len(inner[0]))]), inner[1] - inner[0]
    products, moments = terms @ terms.T, terms @ apart
    full, plain = (np.linalg.lstsq(products[k:, k:], moments[k:], rcond=None)[0] for k in (0, 2))
    if full @ moments - plain @ moments[2:] <= _LEAST_EXPLAINED * (apart @ apart):
        return 0.0, 0.0
    return float(full[0]), float(full[1])
