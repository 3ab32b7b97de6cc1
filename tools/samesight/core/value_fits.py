"""Values that are a function of another side's: a gain, an offset, misread bytes, a sigmoid, a softmax or a stretch."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, SIDE_NAMES
from samesight.core.statistics import expit

Sides = tuple[Array, Array]
"""One image's values in the reference and in the candidate."""
_LEVELS = 256
# A freer account must leave this part of what a simpler one does.
_BETTER = 0.7
# Ends that are alike differ by less than this part of the range, which is a level of a byte and some.
_ALIKE = 0.005
_FEWEST_STRETCHED = 3
_LEAST_CORRELATION = 0.7


class Account(NamedTuple):
    """A cause, and the change of one side's values that undoes it."""

    id: str
    text: str
    change: Callable[[Array, Array], Array]
    """Of that side's values in one image, given the other's, which may have another resolution."""
    side: int = CANDIDATE
    details: Mapping[str, Any] = {}

    def applied(self, first: Array, second: Array) -> Sides:
        if self.side == REFERENCE:
            return self.change(first, second), second
        return first, self.change(second, first)


def best_account(sample: Sequence[Sides], accounts: Iterable[Account]) -> tuple[Account, float] | None:
    """With the part of the difference that it leaves. accounts: from the simplest to the freest."""

    def apart(pairs: Iterable[Sides]) -> float:
        first, second = pooled(pairs)
        # Over the reference's spread, which a change of the reference must not pass off as a gain.
        return float(np.nan_to_num(np.abs(second - first).mean() / first.std(), nan=np.inf))

    best, least, before = None, np.inf, apart(sample)
    for account in accounts if before else ():
        if (own := apart(account.applied(*sides) for sides in sample)) < _BETTER * least:
            best, least = account, own + 1e-6 * before
    return best and (best, least / before)


def pooled(sample: Iterable[Sides]) -> tuple[Floats, Floats]:
    first, second = (
        np.hstack([*map(np.ravel, side)], dtype=np.float64) for side in zip(*sample, strict=True)
    )
    return first, second


def sigmoids() -> Iterator[Account]:
    for side, words in (
        (CANDIDATE, "lacks the reference's sigmoid"),
        (REFERENCE, "has a sigmoid more than the reference"),
    ):
        yield Account("score_transform", f"The candidate {words}.", lambda own, _: expit(own), side)


def softmaxes(example: Sides) -> Iterator[Account]:
    """Along each axis on which only one side adds up to 1."""

    def logits(axis: int, own: Array, other: Array) -> Array:
        logs = np.log(own.astype(np.float64))
        return np.asarray(logs + (other - logs).mean(axis, keepdims=True))

    def probabilities(axis: int, own: Array, _: Array) -> Array:
        powers = np.exp(own.astype(np.float64) - own.max(axis, keepdims=True))
        return np.asarray(powers / powers.sum(axis, keepdims=True))

    for axis in (axis for axis, length in enumerate(example[0].shape) if length > 1):
        first, second = (side.min() >= 0 and np.allclose(side.sum(axis), 1, atol=0.02) for side in example)
        if first and not second:
            text = "The candidate lacks the reference's softmax."
            yield Account("score_transform", text, partial(probabilities, axis))
        elif second and not first:
            text = "The candidate has a softmax more than the reference."
            yield Account("score_transform", text, partial(logits, axis))


def straight_lines(first: Floats, second: Floats, whole: Iterable[Array]) -> Iterator[Account]:
    """The simpler first. whole: the candidate's outputs, of which `second` may be a sample."""
    first, second, is_quantised = first.ravel(), second.ravel(), has_eight_bits(whole)
    if line := line_between(first, second):
        gain, offset = line
        plus = f", {'minus' if offset < 0 else 'plus'} {abs(offset):.3g}" * bool(offset)
        name, text = "output_scale", f"The candidate's values are {gain:.4g} times the reference's{plus}."
        if is_quantised:
            name, text = (
                "output_quantisation",
                f"{text} They have 8 bits: check the scale and the zero point.",
            )
        yield Account(name, text, _undone(line, np.asarray), details={"gain": gain, "offset": offset})
    if (
        is_quantised
        and (unwrap := _unwrapping(first, second))
        and (line := line_between(first, unwrap(second)))
    ):
        text = "The candidate's 8-bit values wrap around, as when int8 is read as uint8 or uint8 as int8."
        yield Account("output_quantisation", text, _undone(line, unwrap))


def _unwrapping(first: Floats, second: Floats) -> Callable[[Array], Array] | None:
    """As the candidate's values rise, the reference's fall once, from their highest to their lowest."""
    order = np.argsort(second, kind="stable")
    place = int(np.cumsum(first[order] - first.mean())[:-1].argmax())
    edge = second[order[place : place + 2]].mean()
    terms = np.column_stack([second, second > edge, np.ones(len(second))])
    slope, fall, _ = np.linalg.lstsq(terms, first, rcond=None)[0]
    if not (slope > 0 and -fall > 0.9 * slope * np.ptp(second)):
        return None
    return lambda values: values + fall / slope * (values > edge)


def stretches(whole: Sequence[Sides]) -> Iterator[Account]:
    """If one side has the same highest value in every image, and the other has not."""
    ends = np.array([[(side.min(), side.max()) for side in sides] for sides in whole], np.float64)
    fixed = np.ptp(ends, axis=0) < _ALIKE * np.ptp(ends, axis=2).min(axis=0)[:, None]

    def as_the_other(own: Array, other: Array) -> Array:
        return np.asarray((own - own.mean()) * (other.std() / (own.std() or 1)) + other.mean())

    for side in (CANDIDATE, REFERENCE) if len(whole) >= _FEWEST_STRETCHED else ():
        if fixed[side, 1] and not fixed[1 - side, 1]:
            low, high = ends[0, side]
            span = f"run from {low:.3g} to {high:.3g}" if fixed[side, 0] else f"reach {high:.3g}"
            text = f"The {SIDE_NAMES[side]} stretches each image's values to {span}, and the other side does not."
            yield Account("output_scale", text, as_the_other, details={"each_image": True})


def thresholds(first: Floats, second: Floats, whole: Iterable[Array]) -> Iterator[Account]:
    """If the candidate has only two values, and the reference more."""
    if len(levels := _levels(whole)) == 2 < len(np.unique(first)):
        low, high = levels.tolist()
        least = float(np.quantile(first, np.mean(second < (low + high) / 2)))
        text = (
            f"The candidate gives {high:g} where the reference's value is over {least:.2g}, and else {low:g}."
        )
        details = {"threshold": least}
        yield Account(
            "score_threshold", text, lambda x, _: np.where(x > least, high, low), REFERENCE, details
        )


def _levels(outputs: Iterable[Array]) -> Floats:
    """Some, if there are more than a byte has."""
    return np.unique(np.hstack([np.unique(each)[: _LEVELS + 1] for each in outputs], dtype=np.float64))


def has_eight_bits(outputs: Iterable[Array]) -> bool:
    levels = _levels(outputs)
    return 2 < len(levels) <= _LEVELS and bool(np.diff(levels).min() > np.ptp(levels) / _LEVELS / 2)


def line_between(first: Floats, second: Floats) -> tuple[float, float] | None:
    """The gain and offset from the first to the second. Some line takes most of any large difference away."""
    if not abs(np.corrcoef(first, second)[0, 1]) > _LEAST_CORRELATION:
        return None
    gain = float(np.mean((first - first.mean()) * (second - second.mean())) / first.var())
    offset = float(second.mean() - gain * first.mean())
    return gain, offset * (abs(offset) > 1e-3 * second.std()) + 0.0


def _undone(line: tuple[float, float], read: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    gain, offset = line
    return lambda values, _: (read(values) - offset) / gain
