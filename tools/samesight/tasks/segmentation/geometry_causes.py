"""Faults in the way from a network's classes to the image's pixels."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.core.fixes import TIGHT, Fix, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.core.pixels import PADDINGS, TURNS, resized, shift_words, shifted, size_words, unpadded
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import borders_along, tally

_MAPS, _AMONG, _POINTS, _MOST_SHIFT = 6, 48, 48, 8
# Of the unlikeness, or of the borders that are out of place. A move that is no accident leaves less.
_MOST_LEFT, _MOST_BORDERS_LEFT = 0.4, 0.6
# Maps that are no more unlike than this have their pixels in place.
_IN_PLACE = 0.05
# A map's cells are no larger than this part of its side.
_LARGEST_CELL = 1 / 32
# Interpolation puts a stray id at every border, where noise gives a third class a few patches.
_LEAST_LINED, _FEWEST_CROSSINGS = 0.7, 100
_Sample = Sequence[tuple[Array, Array]]


class _Move(NamedTuple):
    id: str
    words: str
    warp: Callable[[Array, Sequence[int]], Array]
    """Of the candidate's classes, given the reference's shape, to the whole image at any resolution."""


def _telling(pairs: Pairs) -> _Sample:
    """The few in which the reference has most to see."""
    maps = ((first.classes, second.classes) for first, second in islice(pairs.values(), _AMONG))
    return heapq.nlargest(_MAPS, maps, key=lambda sides: _entropy(_points(sides[0])))


def _points(classes: Array) -> Array:
    return resized(classes, (_POINTS, _POINTS)).astype(np.int64) + 1


def _entropy(classes: Array) -> float:
    shares = np.unique(classes, return_counts=True)[1] / classes.size
    return float(-shares @ np.log(shares))


def _unlikeness(sample: _Sample, move: _Move) -> float:
    """The variation of information, from 0 to 1, which other class ids do not change."""
    points = [(_points(first), _points(move.warp(second, first.shape))) for first, second in sample]
    joint = sum(_entropy(first << 32 | second) for first, second in points)
    return 2 - sum(_entropy(side) for sides in points for side in sides) / joint if joint else 1.0


def _fix(move: _Move, tight: bool = False) -> Fix:
    def change(_: ImageId, pair: Pair) -> Pair:
        first, second = pair
        classes = move.warp(second.classes, first.classes.shape)
        # Enlarged from classes, it is exact only at the centres of its cells.
        down, across = np.divide(first.classes.shape, classes.shape).tolist()
        grid = (across / 2, across, down / 2, down) if max(down, across) > 1 else None
        return first, SegmentationMap(resized(classes, first.classes.shape), grid=grid)

    return Fix(move.id, f"The candidate's maps {move.words}.", change, tight=tight)


def _moves(sample: _Sample) -> Iterator[_Move]:
    for words, turn in TURNS.items():
        yield _Move("mask_flip", f"are {words}", partial(lambda turn, own, _: turn(own), turn))
    words = "were read with their width and height exchanged"
    yield _Move("output_layout", words, lambda own, _: own.reshape(own.shape[::-1]))
    for words, square, centred in PADDINGS:
        yield _Move("mask_scale", words, partial(unpadded, square=square, centred=centred))
    # What lies outside has one class, as the far corner has.
    filled = (np.argwhere(own != own[-1, -1]).max(axis=0, initial=0) for _, own in sample)
    height, width = np.max([*filled], axis=0) + 1
    words = f"fill only the top left {width}x{height} of the image, and were not resized to it"
    yield _Move("mask_scale", words, lambda own, _: own[:height, :width])


def arrangement(pairs: Pairs) -> Iterator[Fix]:
    """Flips, other layouts, padding, and another size than the image's."""
    sample = _telling(pairs)
    shapes = [(first.classes.shape, second.classes.shape) for first, second in pairs.values()]
    stretch = _Move("mask_scale", size_words(shapes), lambda own, _: own)
    before = _unlikeness(sample, stretch)
    left, best = min(((_unlikeness(sample, move), move) for move in _moves(sample)), key=lambda each: each[0])
    if left < _MOST_LEFT * before and before > _IN_PLACE:
        yield _fix(best, tight=left < TIGHT * before)
    elif before < 1 - _MOST_LEFT and any(own != other for own, other in shapes):
        yield _fix(stretch, tight=True)


def _blends(first: Array, second: Array) -> Array:
    """Where the candidate's id lies between those that the reference has nearby, and is none of its own."""
    from scipy import ndimage

    size = 2 * int(np.ceil(_LARGEST_CELL * max(first.shape))) + 1
    low, high = ndimage.minimum_filter(first, size), ndimage.maximum_filter(first, size)
    return np.asarray((low < second) & (second < high) & (second != first))


def interpolation(pairs: Pairs) -> Iterator[Fix]:
    """Class ids that were resized as if they were gray levels."""
    crossings = lined = strays = blended = 0
    for first, second in _telling(pairs):
        if first.shape != second.shape:
            continue
        stray = ~np.isin(second, tally(first)[0])
        steps = (np.abs(np.diff(first.astype(np.int64), axis=axis)) for axis in (0, 1))
        crossings += max(int(np.sum(each > 1)) for each in steps)
        if stray.any():
            at_borders = stray & _blends(first, second)
            lined += sum(int(borders_along(at_borders, axis).sum()) for axis in (0, 1)) // 2
            strays, blended = strays + int(stray.sum()), blended + int(at_borders.sum())
    if crossings < _FEWEST_CROSSINGS or lined < _LEAST_LINED * crossings or blended < (1 - TIGHT) * strays:
        return

    def change(_: ImageId, pair: Pair) -> Pair:
        first, second = (side.classes for side in pair)
        if first.shape != second.shape:
            return pair
        return pair[0], SegmentationMap(np.where(_blends(first, second), first, second), grid=pair[1].grid)

    text = "The candidate interpolates class ids, so that each border is lined with the ids between its two classes."
    yield Fix("mask_interpolation", text, change, tight=True)


def shift(pairs: Pairs) -> Iterator[Fix]:
    """By where the borders are, which other class ids do not change."""
    sample = [(first, second) for first, second in _telling(pairs) if first.shape == second.shape]

    def misplaced(by: Sequence[int]) -> int:
        moved = [(first, shifted(second, by)) for first, second in sample]
        return sum(
            int(np.count_nonzero(borders_along(first, axis) ^ borders_along(second, axis)))
            for first, second in moved
            for axis in (0, 1)
        )

    best = _best_shift(sample)
    if any(best) and misplaced(best) < _MOST_BORDERS_LEFT * misplaced((0, 0)):
        words = f"are {shift_words(-np.array(best, float))}"
        yield _fix(_Move("mask_shift", words, lambda own, _: shifted(own, best)))


def _best_shift(sample: _Sample) -> tuple[int, int]:
    """The one that puts a border of the second map on most of the first's. Only those places are looked at."""
    crossings = []
    for first, second in sample:
        for axis in (0, 1):
            ys, xs = np.nonzero(borders_along(first, axis))
            crossings.append((second, np.stack([ys, ys + 1 - axis]), np.stack([xs, xs + axis])))

    def hits(across: int, down: int) -> int:
        sides = (
            second[(ys - down).clip(0, len(second) - 1), (xs - across).clip(0, second.shape[1] - 1)]
            for second, ys, xs in crossings
        )
        return sum(int(np.count_nonzero(here != beyond)) for here, beyond in sides)

    steps = sorted(range(-_MOST_SHIFT, _MOST_SHIFT + 1), key=abs)
    across = max(steps, key=lambda step: hits(step, 0))
    return across, max(steps, key=lambda step: hits(across, step))
