"""Faults in the function that gives scores."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import TIGHT, Fix, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.core.statistics import expit
from samesight.tasks.detections.causes.matches import Matches, finite
from samesight.tasks.detections.result import edited, taken

_LEAST_PAIRS = 5
_LEAST_FOR_A_CURVE = 30
# A wrong input lowers scores too, but each by its own amount.
_MOST_LEFT = 0.6
_LEAST_CORRELATION = 0.9
_MOST_NOISE = 0.03
_MOST_SCATTER = 0.5
_EDGE = 1e-7
_SAME_FLOOR = 0.03


class _Function(NamedTuple):
    words: str
    undo: Callable[[Floats], Floats]
    cost: float = 1.0
    """A factor on its loss, for the numbers that were fitted."""
    activation: str = ""
    """What became of the last one, if that is the fault."""


def _logit(scores: Floats) -> Floats:
    held = np.clip(scores, _EDGE, 1 - _EDGE)
    return np.log(held / (1 - held))


def _functions(first: Floats, second: Floats) -> Iterator[_Function]:
    yield _Function("went through a sigmoid twice", _logit, activation="twice")
    yield _Function("are logits, which lack their sigmoid", expit, activation="missing")
    yield _Function("are 1 less the reference's", lambda x: 1 - x)
    # Scores that saturate show nothing of the function.
    inner = (first > 0.01) & (first < 0.99) & (second != 1) & (second != 0)
    if inner.sum() >= 3:
        first, second = first[inner], second[inner]
    factor, offset = np.median(second / first), np.median(second - first)
    yield _Function(f"are multiplied by {factor:.3g}", lambda x: x / factor, 1.1)
    yield _Function(f"are off by {offset:+.3g}", lambda x: x - offset, 1.1)
    power = np.median(np.log(second) / np.log(first))
    yield _Function(f"are raised to the power {power:.3g}", lambda x: np.maximum(x, 0) ** (1 / power), 1.1)
    logits = _logit(first), _logit(second)
    bias = np.median(logits[1] - logits[0])
    yield _Function(f"are off by {bias:+.3g} in the logit", lambda x: expit(_logit(x) - bias), 1.1)
    gain = np.median((logits[1] / logits[0])[np.abs(logits[0]) >= np.median(np.abs(logits[0]))])
    yield _Function(f"have their logits scaled by {gain:.3g}", lambda x: expit(_logit(x) / gain), 1.1)
    slope, start = _line(*logits)
    words = f"have logits of {slope:.3g} x {start:+.3g}, for the reference's x"
    yield _Function(words, lambda x: expit((_logit(x) - start) / slope), 1.3)
    rise, base = _line(first, second)
    yield _Function(f"are {rise:.3g} x {base:+.3g}, for the reference's x", lambda x: (x - base) / rise, 1.3)


def _line(x: Floats, y: Floats) -> tuple[float, float]:
    """Through the medians of the lowest and the highest third."""
    low, _, high = np.array_split(np.argsort(x), 3)
    slope = (np.median(y[high]) - np.median(y[low])) / (np.median(x[high]) - np.median(x[low]))
    return slope, np.median(y - slope * x)


def _curve(first: Floats, second: Floats) -> _Function:
    """Any rising function, through a few knots at which the two sides have the same rank."""
    first, second = np.sort(first), np.sort(second)
    knots = np.unique(np.searchsorted(first, np.linspace(first[0], first[-1], 12)).clip(0, len(first) - 1))
    middle = knots[len(knots) // 2]
    words = (
        f"are a rising function of the reference's, in which {first[middle]:.2f} becomes {second[middle]:.3g}"
    )
    return _Function(words, lambda x: np.interp(x, second[knots], first[knots]), 2.5)


def propose(matches: Matches) -> Iterator[Fix]:
    first, second = matches.scores[:, matches.classes[0] == matches.classes[1]]
    if len(first) < _LEAST_PAIRS or not _keeps_order(first, second):
        return
    high = first >= 0.5
    if high.sum() >= _LEAST_FOR_A_CURVE and not _keeps_order(first[high], second[high]):
        return

    # Where the candidate's score was clipped at 1, any higher one of the reference's is right.
    clipped = (second == 1) & (np.sum(second < 1) >= _LEAST_PAIRS)

    def loss(scores: Floats) -> float:
        errors = np.sort(np.abs(scores - np.where(clipped, np.minimum(first, scores), first)))
        return float(np.nan_to_num(errors[: len(errors) - len(errors) // 20].mean(), nan=np.inf)) + 1e-5

    functions = [*_functions(first, second), *([_curve(first, second)] * (len(first) >= _LEAST_FOR_A_CURVE))]
    best = min(functions, key=lambda function: loss(function.undo(second)) * function.cost)
    undone = best.undo(second)
    before = loss(second)
    # A function that sends every score to the usual one would fit anything.
    follows = np.corrcoef(undone[~clipped], first[~clipped])[0, 1] >= _LEAST_CORRELATION or loss(
        undone
    ) < 1e-4 > np.ptp(second)
    if follows and loss(undone) * best.cost < _MOST_LEFT * before:
        change = _undoing(best.undo, matches.pairs, saturates=bool(second.max() == 1))
        text = f"The candidate's scores {best.words}."
        details = {"activation": best.activation} if best.activation else {}
        yield Fix(
            "score_transform", text, change, details, tight=loss(undone) < min(TIGHT * before, _MOST_NOISE)
        )


def _keeps_order(first: Floats, second: Floats) -> bool:
    """Where the reference's scores all lie near 1, any scatter of the candidate's can be squeezed onto them."""
    ordered = np.sort(second)
    scatter = min(np.abs(second[np.argsort(way * first, kind="stable")] - ordered).mean() for way in (1, -1))
    return bool(scatter <= _MOST_SCATTER * np.abs(second - np.median(second)).mean())


def _undoing(
    undo: Callable[[Floats], Floats], pairs: Pairs, saturates: bool
) -> Callable[[ImageId, Pair], Pair]:
    lowest = np.array(
        [
            min(pair[side].scores[finite(pair[side])].min(initial=np.inf) for pair in pairs.values())
            for side in (0, 1)
        ]
    )
    # One threshold cuts the two sides at other places, which is part of this fault and no second one.
    shared_cut = np.ptp(lowest) < _SAME_FLOOR and undo(lowest[1:] + 0.01)[0] > undo(lowest[1:])[0]
    floor = max(lowest[0], undo(lowest[1:])[0]) - 1e-6 if shared_cut else -np.inf
    # What was clipped at 1 cannot be told apart again.
    ceiling = undo(np.ones(1))[0] if saturates and undo(np.ones(1))[0] > 0.5 else np.inf

    def change(_: ImageId, pair: Pair) -> Pair:
        scores = np.where(np.isfinite(pair[1].scores), np.clip(undo(pair[1].scores), 0, 1), np.nan)
        first, second = (
            edited(pair[0], scores=np.minimum(pair[0].scores, ceiling)),
            edited(pair[1], scores=scores),
        )
        return taken(first, ~(first.scores < floor)), taken(second, ~(second.scores < floor))

    return change
