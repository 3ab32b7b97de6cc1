"""Maps are mostly long runs of one class, which are far quicker to count than pixels."""

import numpy as np

from samesight.base.arrays import Array, Indices


def run_starts(*maps: Array) -> Indices:
    """The places, along the rows, at which any of these maps of one shape takes another class."""
    is_start = np.zeros(maps[0].size, bool)
    is_start[:1] = True
    for classes in maps:
        is_start[1:] |= borders_along(classes.ravel(), 0)
    return np.flatnonzero(is_start)


def borders_along(classes: Array, axis: int) -> Array:
    """Whether each pixel's next neighbour has another class."""
    borders: Array = classes[:, 1:] != classes[:, :-1] if axis else classes[1:] != classes[:-1]
    return borders


def tally(classes: Array) -> tuple[Array, Array]:
    """The classes in order, and how many pixels each has."""
    starts = run_starts(classes)
    return tally_of_runs(classes.ravel()[starts], np.diff(starts, append=classes.size))


def tally_of_runs(classes: Array, lengths: Array) -> tuple[Array, Array]:
    labels, places = np.unique(classes, return_inverse=True)
    return labels, np.bincount(places, lengths)
