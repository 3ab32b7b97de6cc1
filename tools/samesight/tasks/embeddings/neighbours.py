"""Each image's nearest neighbours among the others, on both sides."""

from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices

_MOST_SEARCHED = 4000
_BLOCK, SHOWN = 256, 3


class Neighbourhood(NamedTuple):
    """For N images. The first axis of each array is the side."""

    nearest: Indices
    """(2, N, up to 3), nearest first."""
    cosines: Floats
    """(2, 2, N, up to 3): on each side, with each side's nearest."""
    usual: Floats
    """(2, N): the mean cosine with the other images."""
    above: tuple[int, int, int]
    """The pairs at or above the threshold: on both sides, in the reference only, and in the candidate only."""
    farthest_crossing: float
    """The most that a pair which crosses the threshold lies from it, on either side."""


def searched(count: int) -> Indices:
    """All of a small set, and a random sample of a large one."""
    return np.sort(np.random.default_rng(0).permutation(count)[:_MOST_SEARCHED])


def neighbourhood(sides: Array, threshold: float) -> Neighbourhood:
    """sides: (2, N, D) of length 1, with N of 2 or more."""
    count = sides.shape[1]
    shown = min(SHOWN, count - 1)
    nearest, cosines = np.empty((2, count, shown), np.int64), np.empty((2, 2, count, shown))
    usual, above, farthest = np.empty((2, count)), np.zeros(3, np.int64), 0.0
    for start in range(0, count, _BLOCK):
        rows = np.arange(start, min(start + _BLOCK, count))
        block = np.array([side[rows] @ side.T for side in sides])
        usual[:, rows] = (block.sum(axis=2, dtype=np.float64) - block[:, rows - start, rows]) / (count - 1)
        block[:, rows - start, rows] = -np.inf
        best = np.argpartition(-block, shown - 1, axis=2)[..., :shown]
        order = np.argsort(-np.take_along_axis(block, best, 2), axis=2, kind="stable")
        nearest[:, rows] = np.take_along_axis(best, order, 2)
        cosines[:, :, rows] = np.take_along_axis(block[:, None], nearest[None, :, rows], 3)
        own, other = (block >= threshold) & (np.arange(count) > rows[:, None])
        above += [np.count_nonzero(each) for each in (own & other, own & ~other, other & ~own)]
        farthest = max(farthest, float(np.abs(block[:, own != other] - threshold).max(initial=0)))
    return Neighbourhood(nearest, cosines, usual, (int(above[0]), int(above[1]), int(above[2])), farthest)
