"""Faults in classifiers' probabilities."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Causes, Fix, Pairs, applied, on_side
from samesight.core.words import class_name
from samesight.tasks.classes.result import Classes

_TINY = 1e-30
_OFFSETS = (1, -1, 2, -2)
_MOST_LEFT = 0.6
_LEAST_FOR_A_TABLE = 8
_MOST_IN_A_TABLE = 4000


def _normalised(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _distance(first: Floats, second: Floats) -> float:
    """Hellinger's, which sees small probabilities and is not ruled by them."""
    return float(
        np.nan_to_num(np.median(np.linalg.norm(np.sqrt(first) - np.sqrt(second), axis=1)), nan=np.inf)
    )


def _of_probabilities(name: str, text: str, change: Callable[[Floats], Floats], **more: Any) -> Fix:
    side = more.pop("side", CANDIDATE)
    return Fix(name, text, on_side(side, lambda _, result: Classes(change(result.probabilities))), **more)


class ClassCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        yield _fixes(pairs, case.labels)


def _fixes(pairs: Pairs, labels: Mapping[int, str]) -> list[Fix]:
    fixes: list[Fix] = []
    for fit in (_class_order, partial(_lost_classes, labels=labels), _score_function):
        sides = [[pair[side].probabilities for pair in applied(fixes, pairs).values()] for side in (0, 1)]
        if any(len({len(row) for row in side}) > 1 or len(side[0]) < 2 for side in sides):
            break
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
    if offset and hits(offsets[offset]) > max(unmoved + 0.3, 0.6):
        text = f"The candidate's class ids are {abs(offset)} {'higher' if offset > 0 else 'lower'}."
        columns = offsets[offset]
        yield _of_probabilities(
            "class_offset", text, lambda p: p[columns], details={"offset": offset}, tight=True
        )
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


def _lost_classes(first: Floats, second: Floats, labels: Mapping[int, str]) -> Iterator[Fix]:
    if first.shape != second.shape:
        return
    lost = np.flatnonzero((second.max(axis=0) < 1e-9) & (first.max(axis=0) > 0.1))
    if not 0 < len(lost) <= max(len(np.unique(first.argmax(axis=1))) // 4, 1):
        return
    kept = ~np.isin(np.arange(first.shape[1]), lost)
    rescaled = np.abs(second.sum(axis=1) - 1).max() < np.abs(second.sum(axis=1) - first @ kept).max()
    text = f"The candidate never finds {', '.join(class_name(labels, label) for label in lost.tolist())}."
    change = (lambda p: _normalised(p * kept)) if rescaled else (lambda p: p * kept)
    yield _of_probabilities("class_missing", text, change, side=REFERENCE, details={"classes": lost.tolist()})


def _score_function(first: Floats, second: Floats) -> Iterator[Fix]:
    if first.shape != second.shape:
        return
    seen = (first > 1e-4) & (second > 0)
    logs = [np.log(np.maximum(side, _TINY)) * seen for side in (first, second)]
    x, y = (
        (side - side.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)) * seen for side in logs
    )
    gain = np.median(np.nan_to_num((x * y).sum(axis=1) / (x * x).sum(axis=1), nan=1))

    def without_softmax(p: Floats) -> Floats:
        logs = np.log(np.maximum(p, _TINY))
        return np.asarray(logs + (1 - logs.sum(axis=-1, keepdims=True)) / p.shape[-1]).clip(0, 1)

    functions: dict[str, Callable[[Floats], Floats]] = {
        "do not add up to 1": _normalised,
        "went through softmax twice": without_softmax,
        "come from a sigmoid in place of softmax": lambda p: _normalised(p / np.maximum(1 - p, 1e-12)),
        f"have their logits scaled by {gain:.3g}": lambda p: _normalised(
            (p / p.max(-1, keepdims=True)) ** (1 / gain)
        ),
    }
    losses = {words: _distance(first, undo(second)) + 1e-6 for words, undo in functions.items()}
    words = next(words for words, loss in losses.items() if loss <= 1.1 * min(losses.values()))
    before = _distance(first, second)
    if losses[words] < _MOST_LEFT * before:
        text = f"The candidate's probabilities {words}."
        # Softening any wrong answer brings it nearer, so only a near fit stands alone.
        tight = losses[words] < min(TIGHT * before, 0.1)
        yield _of_probabilities("score_transform", text, functions[words], tight=tight)
