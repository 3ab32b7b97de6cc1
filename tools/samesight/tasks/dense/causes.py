"""Faults in dense maps: first in where their pixels lie, and then in their values."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import TIGHT, Case, Causes, Fix, Pair, Pairs, applied
from samesight.core.ids import ImageId
from samesight.core.pixels import (
    EXCHANGED,
    PADDINGS,
    TURNS,
    grid_points,
    shift_words,
    shifted,
    size_words,
    unpadded,
)
from samesight.tasks.dense.grids import has_exchanged_sides, mismatch, overlay, resampled
from samesight.tasks.dense.measuring import fitted_shift
from samesight.tasks.dense.result import WHOLE, DenseMap
from samesight.tasks.dense.value_causes import channel_fixes, value_fixes, wrap_fixes

_MAPS, _SIDE, _POINTS = 6, 48, 128
_MOST_CORRELATED, _STEPS_OF_A_FIT = 1024, 3
# Of the unlikeness. A move that is no accident leaves less.
_MOST_LEFT = 0.4
_Move = Callable[[DenseMap, DenseMap], DenseMap]
"""From the reference's map and the candidate's, to the candidate's as it should be."""


class DenseCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        sample = _telling(pairs)
        fixes: list[Fix] = []
        for fit in (_arrangement, _shift, channel_fixes) if sample else ():
            fixes += fit(applied(fixes, sample))
        moved = applied(fixes, pairs)
        if has_exchanged_sides(
            {key: (own.size, other.size) for key, (own, other) in moved.items()}, case.sizes
        ):
            fixes.append(_fix("mask_scale", f"The candidate's maps {EXCHANGED}.", _with_exchanged_sides))
        fixes += wrap_fixes(moved)
        fixes += value_fixes(applied(fixes, sample))
        yield fixes


def _telling(pairs: Pairs) -> Pairs:
    """The few in which both sides have most to see."""

    def contrast(key: ImageId) -> float:
        first, second = pairs[key]
        if first.quantity != second.quantity or first.values.ndim != second.values.ndim:
            return 0.0
        if not all(np.isfinite(side.values).all() for side in (first, second)):
            return 0.0
        return float(
            np.prod([grid_points(side.values, _SIDE).std(dtype=np.float64) for side in (first, second)])
        )

    contrasts = {key: value for key in pairs if (value := contrast(key)) > 0}
    return {key: pairs[key] for key in sorted(contrasts, key=lambda key: -contrasts[key])[:_MAPS]}


def _fix(name: str, text: str, move: _Move) -> Fix:
    return Fix(name, text, lambda _, pair: (pair[0], move(*pair)), tight=True)


def _gray(values: Array) -> Array:
    return values.sum(axis=2) if values.ndim == 3 else values


def _unlikeness(first: Array, second: Array) -> float:
    """By the correlation, which no gain, inversion or exchange of channels changes."""
    return 1 - float(np.nan_to_num(abs(np.corrcoef(_gray(first).ravel(), _gray(second).ravel())[0, 1])))


def _arrangement(sample: Pairs) -> Iterator[Fix]:
    """Flips, other layouts and padding."""

    def left(move: _Move) -> float:
        moved = [(first, move(first, second)) for first, second in sample.values()]
        small = [[resampled(side, side.window, (_SIDE, _SIDE)) for side in pair] for pair in moved]
        return float(np.mean([_unlikeness(*pair) for pair in small]))

    def rearranged(change: Callable[[Array], Array]) -> _Move:
        return lambda _, own: own.with_values(change(own.values))

    moves = [("mask_flip", f"are {words}", rearranged(turn)) for words, turn in TURNS.items()]
    moves += [("output_layout", words, rearranged(change)) for words, change in _LAYOUTS.items()]
    moves += [
        ("mask_scale", words, partial(_unpadded, square=square, centred=centred))
        for words, square, centred in PADDINGS
    ]
    scores = [left(move) for _, _, move in moves]
    if min(scores) < _MOST_LEFT * (before := left(lambda _, own: own)):
        name, words, move = moves[int(np.argmin(scores))]
        yield _fix(name, f"The candidate's maps {words}.", move)
    elif before < TIGHT and any(mismatch(*pair) and pair[0].size != pair[1].size for pair in sample.values()):
        words = size_words([(first.values.shape, second.values.shape) for first, second in sample.values()])
        yield Fix("mask_scale", f"The candidate's images {words}.", _at_one_size, tight=True)


def _with_exchanged_sides(_: DenseMap, own: DenseMap) -> DenseMap:
    return own.with_values(resampled(own, own.window, own.size[::-1]))


def _at_one_size(_: ImageId, pair: Pair) -> Pair:
    """With only the detail that both have kept."""
    if pair[0].quantity != "image" or pair[0].size == pair[1].size:
        return pair
    width, height = (np.minimum(pair[0].size, pair[1].size) // 2).clip(1).tolist()
    first, second = (side.with_values(resampled(side, side.window, (width, height))) for side in pair)
    return first, second


_LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "were read with their width and height exchanged": lambda x: x.reshape(*x.shape[1::-1], *x.shape[2:]),
    "were written with channels first, and read with channels last": lambda x: np.moveaxis(
        x.reshape(-1, *x.shape[:2]), 0, 2
    ),
    "were written with channels last, and read with channels first": lambda x: np.moveaxis(
        np.atleast_3d(x), 2, 0
    ).reshape(x.shape),
}


def _unpadded(reference: DenseMap, own: DenseMap, square: bool, centred: bool) -> DenseMap:
    values = unpadded(own.values, reference.values.shape, square, centred)
    if own.quantity == "image" and square:
        values = resampled(DenseMap(values, own.quantity), WHOLE, reference.size)
    return DenseMap(values, own.quantity, reference.window)


def _shift(sample: Pairs) -> Iterator[Fix]:
    overlays = (overlay(*pair) for pair in sample.values() if not mismatch(*pair))
    planes = [(_gray(both.first), _gray(both.second)) for both in overlays]
    if not planes:
        return

    def left(shift: Floats) -> float:
        pairs = ((first, _moved(second, shift)) for first, second in planes)
        return float(np.mean([_unlikeness(*(grid_points(side, _POINTS) for side in pair)) for pair in pairs]))

    shift = np.median([_whole_shift(*pair) for pair in planes], axis=0).round()
    for _ in range(_STEPS_OF_A_FIT):
        shift -= np.median([fitted_shift(first, _moved(second, shift)) for first, second in planes], axis=0)
    shift = np.where(np.abs(shift - shift.round()) < 0.1, shift.round(), shift.round(2))
    if not (shift.any() and left(shift) < _MOST_LEFT * left(np.zeros(2))):
        return

    def move(reference: DenseMap, own: DenseMap) -> DenseMap:
        if mismatch(reference, own):
            return own
        both = overlay(reference, own)
        # What the move brings in from outside was never seen, so the reference's stands there.
        values = both.first.copy()
        seen = tuple(slice(max(math.ceil(by), 0), min(math.floor(by), 0) or None) for by in shift[::-1])
        values[seen] = _moved(both.second, shift)[seen]
        return DenseMap(values, own.quantity, both.window)

    yield _fix("mask_shift", f"The candidate's maps lie {shift_words(-shift)}.", move)


def _moved(values: Array, shift: Floats) -> Array:
    """Bilinear."""
    for axis, by in enumerate(shift.tolist()):
        whole, along = math.floor(by), np.eye(2, dtype=int)[axis]
        near = shifted(values, (whole * along).tolist())
        values = near + (by - whole) * (shifted(near, along.tolist()) - near) if by != whole else near
    return values


def _whole_shift(first: Array, second: Array) -> Floats:
    """In x and y, what brings the second's edges onto the first's: the peak of their cross-correlation."""
    middle = tuple(slice(max(length - _MOST_CORRELATED, 0) // 2, None) for length in first.shape)
    parts = [side[middle][:_MOST_CORRELATED, :_MOST_CORRELATED] for side in (first, second)]
    if min(parts[0].shape) < 2:
        return np.zeros(2)
    ours, theirs = (np.fft.rfft2(np.hypot(*np.gradient(part.astype(np.float64)))) for part in parts)
    match = np.fft.irfft2(ours * theirs.conj(), parts[0].shape)
    lengths = np.array(match.shape)
    return np.asarray(
        (np.unravel_index(match.argmax(), match.shape) + lengths // 2) % lengths - lengths // 2
    )[::-1]
