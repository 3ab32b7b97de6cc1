"""Faults in classifiers' probabilities and in segmentation maps."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from samesight.causes import class_ids
from samesight.causes.box_frames import shift_words
from samesight.causes.masks import TURNS, resized, shifted
from samesight.causes.mends import CANDIDATE, REFERENCE, TIGHT, Mend, Pairs, applied, on_side
from samesight.results.types import Array, Classes, Floats, SegmentationMap
from samesight.verdict.words import class_name

_TINY = 1e-30
_OFFSETS = (1, -1, 2, -2)
_MOST_LEFT = 0.6
_LEAST_FOR_A_TABLE = 8
_MOST_IN_A_TABLE = 4000
_MAPS, _MOST_SHIFT, _POINTS = 6, 8, 24


def _normalised(weights: Floats) -> Floats:
    weights = np.maximum(weights, 0)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _distance(first: Floats, second: Floats) -> float:
    """Hellinger's, which sees small probabilities and is not ruled by them."""
    return float(
        np.nan_to_num(np.median(np.linalg.norm(np.sqrt(first) - np.sqrt(second), axis=1)), nan=np.inf)
    )


def _of_probabilities(name: str, text: str, change: Callable[[Floats], Floats], **more: Any) -> Mend:
    side = more.pop("side", CANDIDATE)
    return Mend(name, text, on_side(side, lambda _, result: Classes(change(result.probabilities))), **more)


def for_classes(pairs: Pairs, labels: Mapping[int, str]) -> list[Mend]:
    mends: list[Mend] = []
    for fit in (_class_order, partial(_lost_classes, labels=labels), _score_function):
        sides = [[pair[side].probabilities for pair in applied(mends, pairs).values()] for side in (0, 1)]
        if any(len({len(row) for row in side}) > 1 or len(side[0]) < 2 for side in sides):
            break
        first, second = map(np.array, sides)
        if np.isfinite(first).all() and np.isfinite(second).all():
            mends += fit(first, second)
    return mends


def _class_order(first: Floats, second: Floats) -> Iterator[Mend]:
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


def _lost_classes(first: Floats, second: Floats, labels: Mapping[int, str]) -> Iterator[Mend]:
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


def _score_function(first: Floats, second: Floats) -> Iterator[Mend]:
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


def for_maps(pairs: Pairs) -> list[Mend]:
    mends = list(_map_geometry(pairs))
    points = [
        np.stack([resized(side.classes, (_POINTS, _POINTS)).ravel() for side in pair]).astype(np.int64)
        for pair in applied(mends, pairs).values()
    ]

    def relabel(result: SegmentationMap, ids: Callable[[Array], Array]) -> SegmentationMap:
        return SegmentationMap(ids(result.classes.astype(np.int64)).clip(-1, 2**31 - 1), result.near_ties)

    first, second = np.hstack(points)
    return [*mends, *class_ids.fit(first, second, relabel)]


def _map_geometry(pairs: Pairs) -> Iterator[Mend]:
    """By where the borders are, which other class ids do not change."""
    sample = [(first.classes, second.classes) for first, second in list(pairs.values())[:_MAPS]]

    def loss(warp: Callable[[Array], Array]) -> float:
        changed = np.intp(0)
        for first, second in sample:
            second = resized(warp(second), first.shape)
            changed += np.count_nonzero((first[1:] != first[:-1]) ^ (second[1:] != second[:-1]))
            changed += np.count_nonzero((first[:, 1:] != first[:, :-1]) ^ (second[:, 1:] != second[:, :-1]))
        return float(changed)

    steps = range(-_MOST_SHIFT, _MOST_SHIFT + 1)
    across = min(steps, key=lambda step: loss(partial(shifted, shift=(step, 0))))
    shift = across, min(steps, key=lambda step: loss(partial(shifted, shift=(across, step))))
    warps = [("mask_flip", words, turn) for words, turn in TURNS.items()]
    if any(shift):
        warps.append(("mask_shift", shift_words(-np.array(shift, float)), partial(shifted, shift=shift)))
    name, words, warp = min(warps, key=lambda each: loss(each[2]))
    if loss(warp) < _MOST_LEFT * loss(lambda x: x):

        def change(_: Any, pair: tuple[Any, Any]) -> tuple[Any, Any]:
            return pair[0], SegmentationMap(resized(warp(pair[1].classes), pair[0].classes.shape))

        yield Mend(name, f"The candidate's maps are {words}.", change)
