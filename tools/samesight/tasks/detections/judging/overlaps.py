"""Finding the boxes that overlap, without measuring every pair."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.tasks.detections.boxes import are_rotated, bounds, centres, iou, sizes

# A crowd has more pairs of boxes than this, and its boxes touch more often than both of these: in all, and each.
_ALWAYS_MEASURED = 1_000_000
_MOST_TOUCHING, _MOST_TOUCHING_EACH = 400_000, 40
_NEAREST = 8
_QUERIES_FOR_THREADS = 2000
_SAMPLED_PAIRS = 500_000
_BLOCK = 128
# Enough to hide NumPy's cost for a call, and few enough to stay in the processor's cache.
_BATCH = 20_000


class Candidates(NamedTuple):
    """One side's detections, in the order of their images. The boxes are finite."""

    boxes: Floats
    scores: Floats
    classes: Indices
    image: Indices

    def take(self, rows: Array | slice) -> "Candidates":
        return Candidates(self.boxes[rows], self.scores[rows], self.classes[rows], self.image[rows])


Links = tuple[Indices, Indices]
"""Pairs of rows, one from each side."""
Overlaps = tuple[Indices, Indices, Floats]
"""The same, with their IoU."""
CrowdRule = Callable[[Candidates, Candidates], Links]
"""Which pairs to measure in one image that has too many."""
Wanted = Callable[[Indices, Indices], Array]
"""Whether each of these pairs of rows is worth measuring."""


def runs(values: Indices) -> Iterator[slice]:
    """The stretches of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return (slice(start, end) for start, end in pairwise(edges))


def overlaps(first: Floats, second: Floats, least: float) -> Overlaps:
    """Every pair of rows whose IoU is at least `least` (above 0), for up to a few thousand boxes."""
    return _measured(first, second, [_touching(_cores(first, least), _cores(second, least))], least)


def overlaps_by_image(
    first: Candidates, second: Candidates, least: float, in_a_crowd: CrowdRule, wanted: Wanted | None = None
) -> Iterator[Overlaps]:
    """The same within each image, for any number. Each batch holds whole images, in their order."""
    own, other = _cores(first.boxes, least), _cores(second.boxes, least)
    images = np.intersect1d(first.image, second.image)
    ends = [
        np.searchsorted(side.image, images + step).tolist() for side in (first, second) for step in (0, 1)
    ]
    batch, count = [], 0
    for top, bottom, left, right in zip(*ends, strict=True):
        rows, columns = _touching_unless_crowded(own[:, top:bottom], other[:, left:right]) or in_a_crowd(
            first.take(slice(top, bottom)), second.take(slice(left, right))
        )
        batch.append((rows + top, columns + left))
        count += len(rows)
        if count >= _BATCH:
            yield _measured(first.boxes, second.boxes, batch, least, wanted)
            batch, count = [], 0
    if batch:
        yield _measured(first.boxes, second.boxes, batch, least, wanted)


def nearest(first: Candidates, second: Candidates, score_weight: float = 0.0) -> Links:
    """For each of `first`, the most alike of its own class, and of any."""
    unit = np.median(np.abs(sizes(first.boxes))) or 1.0
    points = [_likeness(side, unit, score_weight) for side in (first, second)]
    found = [_nearest_rows(*points)]
    labels = np.intersect1d(first.classes, second.classes)
    if np.ptp(np.concatenate([first.classes, second.classes])):
        for label in labels.tolist():
            own, other = (np.flatnonzero(side.classes == label) for side in (first, second))
            rows, columns = _nearest_rows(points[0][own], points[1][other])
            found.append((own[rows], other[columns]))
    pairs = np.sort(np.concatenate([rows * len(second.boxes) + columns for rows, columns in found]))
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(second.boxes))


def sampled(first: Candidates, second: Candidates) -> Links:
    """All the pairs of a few of `first`, whose overlaps are spread as those of the whole crowd are."""
    step = len(first.boxes) * len(second.boxes) // _SAMPLED_PAIRS + 1
    chosen = np.lexsort((*first.boxes.T, first.scores))[::step]
    rows, columns = _touching(_cores(first.boxes[chosen], 0), _cores(second.boxes, 0))
    return chosen[rows], columns


def _likeness(side: Candidates, unit: float, score_weight: float) -> Floats:
    """Points whose distance is about the IoU that two boxes lack."""
    lengths = np.log(np.abs(sizes(side.boxes)) + 1e-6 * unit)
    points = np.column_stack([2 * centres(side.boxes) / unit, lengths, score_weight * side.scores])
    # Copies of one detection would all have the same few neighbours, unless they are numbered.
    order = np.lexsort(points.T)
    places = np.arange(len(order))
    is_new = np.diff(points[order], axis=0, prepend=np.inf).any(axis=1)
    copy = np.empty(len(order))
    copy[order] = places - np.maximum.accumulate(places * is_new)
    return np.column_stack([points, 1e-4 * copy])


def _nearest_rows(points: Floats, others: Floats) -> Links:
    # Only now, since it takes up to a second.
    from scipy.spatial import KDTree

    count = min(_NEAREST, len(others))
    found = KDTree(others).query(points, count, workers=-1 if len(points) > _QUERIES_FOR_THREADS else 1)[1]
    return np.repeat(np.arange(len(points)), count), found.ravel()


def _cores(boxes: Floats, least: float) -> Floats:
    """(4, N) corners. Boxes with an IoU of `least` share that part of each side, so their cores still touch."""
    if are_rotated(boxes):
        return np.ascontiguousarray(bounds(boxes).T)
    trim = 0.499 * least * sizes(boxes)
    return np.ascontiguousarray((boxes + np.hstack([trim, -trim])).T)


def _touching(own: Floats, other: Floats) -> Links:
    touch = own[0, :, None] < other[2]
    touch &= own[1, :, None] < other[3]
    touch &= own[2, :, None] > other[0]
    touch &= own[3, :, None] > other[1]
    places = touch.ravel().nonzero()[0]
    # NumPy has a quick way to divide by one number, which its `divmod` does not use.
    rows = places // max(other.shape[1], 1)
    return rows, places - rows * other.shape[1]


def _touching_unless_crowded(own: Floats, other: Floats) -> Links | None:
    height, width = own.shape[1], other.shape[1]
    if height * width <= _ALWAYS_MEASURED:
        return _touching(own, other)
    room = max(_MOST_TOUCHING, _MOST_TOUCHING_EACH * max(height, width))
    found = []
    for block in _blocks(own):
        part = own[:, block]
        near = np.flatnonzero(
            (other[2:] > part[:2].min(axis=1, keepdims=True)).all(axis=0)
            & (other[:2] < part[2:].max(axis=1, keepdims=True)).all(axis=0)
        )
        rows, columns = _touching(part, other.take(near, axis=1))
        room -= len(rows)
        if room < 0:
            return None
        found.append((block[rows], near[columns]))
    return _joined(found)


def _blocks(cores: Floats) -> Iterator[Indices]:
    """Rows that lie close together: strips from left to right, each cut from top to bottom."""
    count = int(np.sqrt(cores.shape[1] / _BLOCK)) + 1
    for strip in np.array_split(np.argsort(cores[0]), count):
        yield from np.array_split(strip[np.argsort(cores[1, strip])], count)


def _joined(links: list[Links]) -> Links:
    rows, columns = (np.concatenate(parts) for parts in zip(*links, strict=True))
    return rows, columns


def _measured(
    first: Floats, second: Floats, links: list[Links], least: float, wanted: Wanted | None = None
) -> Overlaps:
    rows, columns = _joined(links)
    if wanted:
        kept = np.flatnonzero(wanted(rows, columns))
        rows, columns = rows[kept], columns[kept]
    overlap = np.empty(len(rows))
    for start in range(0, len(rows), _BATCH):
        part = slice(start, start + _BATCH)
        overlap[part] = iou(first.take(rows[part], axis=0), second.take(columns[part], axis=0))
    kept = np.flatnonzero(overlap >= least)
    return rows[kept], columns[kept], overlap[kept]
