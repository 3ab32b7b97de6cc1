"""Faults in classifiers' probabilities."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import value_fits
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Causes, Fix, Pairs, applied, on_side
from samesight.core.statistics import expit, logit
from samesight.core.words import class_name
from samesight.tasks.classes.result import PROBABILITY_STEP, are_probabilities, as_given, is_quantised

_TINY = 1e-300
_OFFSETS = (1, -1, 2, -2)
_MOST_LEFT = 0.6
# A smaller probability is mostly rounding.
_SEEN = 1e-4
# A factor on its loss, for its two free numbers.
_COST_OF_A_LINE = 3
_LEAST_FOR_A_TABLE = 8
_MOST_IN_A_TABLE = 4000


def _normalised(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _distance(first: Floats, second: Floats) -> float:
    """Hellinger's, which sees small probabilities and is not ruled by them."""
    apart = np.linalg.norm(np.sqrt(first) - np.sqrt(second.clip(0, 1)), axis=1)
    return float(np.nan_to_num(np.median(apart), nan=np.inf))


def _of_probabilities(name: str, text: str, change: Callable[[Floats], Floats], **more: Any) -> Fix:
    side = more.pop("side", CANDIDATE)
    return Fix(name, text, on_side(side, lambda _, result: as_given(change(result.probabilities))), **more)


class ClassCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        yield _fixes(pairs, case.labels)


def _fixes(pairs: Pairs, labels: Mapping[int, str]) -> list[Fix]:
    fixes: list[Fix] = []
    for fit in (_class_order, partial(_lost_classes, labels=labels), _score_function):
        sides = [[pair[side].probabilities for pair in applied(fixes, pairs).values()] for side in (0, 1)]
        if any(len({len(row) for row in side}) > 1 or not len(side[0]) for side in sides):
            break
        if fit is not _score_function and min(len(side[0]) for side in sides) < 2:
            continue
        first, second = map(np.array, sides)
        if np.isfinite(first).all() and np.isfinite(second).all():
            fixes += fit(first, second)
    return fixes


def _class_order(first: Floats, second: Floats) -> Iterator[Fix]:
    """By each image's best classes, which no rising function of the scores changes."""
    count, best = first.shape[1], first.argmax(axis=1)

    def hits(columns: Array) -> float:
        return float(np.mean(second[:, columns].argmax(axis=1) == best))

    offsets = {offset: (np.arange(count) + offset) % second.shape[1] for offset in (0, *_OFFSETS)}
    offset = max(offsets, key=lambda offset: hits(offsets[offset]))
    unmoved = hits(offsets[0])
    # Between two classes, any falling function of the scores exchanges the answers too.
    is_shown = count > 2 or _distance(first, second[:, offsets[offset]]) < TIGHT * _distance(
        first, second[:, offsets[0]]
    )
    if offset and is_shown and hits(offsets[offset]) > max(unmoved + 0.3, 0.6):
        text = f"The candidate's class ids are {abs(offset)} {'higher' if offset > 0 else 'lower'}."
        columns = offsets[offset]
        yield _of_probabilities(
            "class_offset", text, lambda p: p[columns], details={"offset": offset}, tight=True
        )
    elif first.shape == second.shape and count > 2 and _are_sorted(second) and not _are_sorted(first):
        if _distance(np.sort(first), np.sort(second)) <= TIGHT * _distance(first, second):
            text = "The candidate sorts its scores, so that their places are no longer class ids."
            yield _of_probabilities("class_remap", text, lambda p: -np.sort(-p), side=REFERENCE, tight=True)
    elif (
        first.shape == second.shape
        and len(first) >= _LEAST_FOR_A_TABLE
        and count <= _MOST_IN_A_TABLE
        and _distance(np.sort(first), np.sort(second)) <= TIGHT * _distance(first, second)
    ):
        # Only now, since it takes over a second.
        from scipy.optimize import linear_sum_assignment

        # A class is known by its probabilities over all the images.
        own, other = np.sqrt(first), np.sqrt(second)
        table = linear_sum_assignment(own.T @ other + 1e-9 * np.eye(count), maximize=True)[1]
        if hits(table) > unmoved and _distance(first, second[:, table]) <= TIGHT * _distance(first, second):
            text = "The candidate has its classes in another order."
            yield _of_probabilities("class_remap", text, lambda p: p[table])


def _are_sorted(rows: Floats) -> bool:
    return bool((np.diff(rows) <= 0).all())


def _lost_classes(first: Floats, second: Floats, labels: Mapping[int, str]) -> Iterator[Fix]:
    if first.shape != second.shape or not are_probabilities(second):
        return
    lost = np.flatnonzero((second.max(axis=0) < 1e-9) & (first.max(axis=0) > 0.1))
    if not 0 < len(lost) <= max(len(np.unique(first.argmax(axis=1))) // 4, 1):
        return
    kept = ~np.isin(np.arange(first.shape[1]), lost)
    rescaled = np.abs(second.sum(axis=1) - 1).max() < np.abs(second.sum(axis=1) - first @ kept).max()
    text = f"The candidate never finds {', '.join(class_name(labels, label) for label in lost.tolist())}."
    change = (lambda p: _normalised(p * kept)) if rescaled else (lambda p: p * kept)
    yield _of_probabilities("class_missing", text, change, side=REFERENCE, details={"classes": lost.tolist()})


class _Function(NamedTuple):
    text: str
    undo: Callable[[Floats], Floats]
    id: str = "score_transform"


def _softmax(logits: Floats) -> Floats:
    return _normalised(np.exp(logits - logits.max(axis=-1, keepdims=True)))


def _slope(x: Floats, y: Floats, seen: Array) -> float:
    """The usual one within an image, over the classes that are seen."""
    x, y = (
        (side - (side * seen).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)) * seen
        for side in (x, y)
    )
    slopes = (x * y).sum(axis=1) / (x * x).sum(axis=1)
    return float(np.median(slopes[np.isfinite(slopes)])) if np.isfinite(slopes).any() else 1.0


def _logs(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, _TINY))


def _of_scores(first: Floats, second: Floats) -> Iterator[_Function]:
    def without_softmax(gain: float, probabilities: Floats) -> Floats:
        scores = _logs(probabilities) / gain
        return np.asarray(scores + (1 - scores.sum(axis=-1, keepdims=True)) / scores.shape[-1])

    opening = "The candidate's probabilities"
    yield _Function(f"{opening} do not add up to 1.", _normalised)
    yield _Function(f"{opening} went through softmax twice.", partial(without_softmax, 1))
    text = f"{opening} come from a sigmoid in place of softmax."
    yield _Function(text, lambda p: _normalised(p / np.maximum(1 - p, 1e-12)))
    yield _Function(f"{opening} went through a sigmoid twice.", lambda p: np.nan_to_num(logit(p)))
    if is_quantised(first):
        text = f"{opening} are the softmax of the output's 8-bit codes, which were not dequantised."
        yield _Function(text, partial(without_softmax, 1 / PROBABILITY_STEP), "output_quantisation")
    gain = _slope(_logs(first), _logs(second), (first > _SEEN) & (second > 0))
    text = f"{opening} have their logits scaled by {gain:.3g}."
    yield _Function(text, lambda p: _normalised((p / p.max(-1, keepdims=True)) ** (1 / gain)))


def _of_logits(first: Floats, second: Floats) -> Iterator[_Function]:
    if np.allclose(np.exp(second).sum(axis=1), 1, atol=0.02):
        yield _Function("The candidate's scores are the logarithms of the probabilities.", _softmax)
    yield _Function("The candidate's scores are logits, which lack their softmax.", _softmax)
    yield _Function("The candidate's scores are logits, which lack their sigmoid.", expit)
    gain = _slope(_logs(first), second, first > _SEEN)
    text = f"The candidate's scores are {gain:.3g} times the logits, with no softmax."
    if value_fits.has_eight_bits([second]):
        text += " They have 8 bits: check the scale."
        yield _Function(text, lambda x: _softmax(x / gain), "output_quantisation")
    else:
        yield _Function(text, lambda x: _softmax(x / gain))


def _lines(first: Floats, second: Floats) -> Iterator[_Function]:
    for line in value_fits.straight_lines(first, second, [second]):
        # A falling one is another order of two classes.
        if line.details.get("gain", 1) > 0:
            name = line.id.replace("output_scale", "score_transform")
            yield _Function(line.text, partial(lambda line, x: line.change(x, x), line), name)


def _score_function(first: Floats, second: Floats) -> Iterator[Fix]:
    if first.shape != second.shape:
        return
    in_range = are_probabilities(second)
    functions = [*(_of_scores if in_range else _of_logits)(first, second)]
    losses = [_distance(first, function.undo(second)) + 1e-6 for function in functions]
    for line in _lines(first, second):
        functions.append(line)
        losses.append(_COST_OF_A_LINE * _distance(first, line.undo(second)) + 1e-6)
    loss, best = next(each for each in zip(losses, functions, strict=True) if each[0] <= 1.1 * min(losses))
    before = _distance(first, second) if in_range else 1
    if loss < _MOST_LEFT * before:
        # Softening any wrong answer brings it nearer, so only a near fit stands alone.
        tight = loss < min(TIGHT * before, 0.1)
        yield _of_probabilities(best.id, best.text, lambda x: best.undo(x).clip(0, 1), tight=tight)
