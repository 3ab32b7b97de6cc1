"""Faults in the code that reads an embedding from a model's output."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core import value_fits
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Causes, Fix, Pair, Pairs, applied, on_side
from samesight.core.ids import ImageId
from samesight.tasks.embeddings.result import Embedding, directions, is_unit

# With fewer images, a value or a place for each dimension would fit them by chance.
_FEWEST_IMAGES = 8
_MOST_IN_A_TABLE = 4096
# An int8 port's own noise stays when its fault is undone.
_MOST_LEFT = 0.5


class EmbeddingCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        if (sides := _stacked(pairs)) is None:
            yield []
            return
        cut = list(_truncated(*sides))
        first, second = _stacked(applied(cut, pairs)) or sides
        if first.shape != second.shape:
            yield cut
            return
        every = case.whole.pairs if case.whole else case.pairs
        yield [*cut, *_rescaled(first, second), *_other_images(every, pairs)]
        if len(first) >= _FEWEST_IMAGES:
            yield [*cut, *_offset(first, second)]
            yield [*cut, *_reordered(first, second)]


def _stacked(pairs: Pairs) -> tuple[Array, Array] | None:
    """Each side's vectors as rows, if they are finite and of one size."""
    sides = [[pair[side].vector for pair in pairs.values()] for side in (REFERENCE, CANDIDATE)]
    if any(len({len(row) for row in side}) != 1 or not np.isfinite(side).all() for side in sides):
        return None
    return np.array(sides[0], np.float64), np.array(sides[1], np.float64)


def _of_vectors(name: str, text: str, change: Callable[[Array], Array], **more: Any) -> Fix:
    return Fix(name, text, on_side(CANDIDATE, lambda _, result: Embedding(change(result.vector))), **more)


def _error(first: Array, second: Array) -> float:
    return float(np.median(np.linalg.norm(first - second, axis=1)))


def _truncated(first: Array, second: Array) -> Iterator[Fix]:
    """The rest may be left out, or left at zero."""
    kept, whole = (int(np.nonzero(side)[1].max(initial=-1)) + 1 for side in (second, first))
    if 1 < kept < whole:
        text = f"The candidate has only the first {kept} of {first.shape[1]} dimensions."
        yield Fix(
            "dimensions_truncated",
            text,
            lambda _, pair: (Embedding(pair[0].vector[:kept]), Embedding(pair[1].vector[:kept])),
            {"dimensions": kept},
        )


def _rescaled(first: Array, second: Array) -> Iterator[Fix]:
    rows = list(zip(first, second, strict=True))
    accounts = [
        *value_fits.softmaxes(rows[0]),
        *value_fits.straight_lines(first, second, [second]),
        *value_fits.stretches(rows),
    ]
    if not (best := value_fits.best_account(rows, accounts)):
        return
    account = best[0]
    left = _error(first, np.array([account.change(other, own) for own, other in rows]))
    # A normalised side has no scale to be wrong.
    normalised = is_unit(np.linalg.norm(first, axis=1)) != is_unit(np.linalg.norm(second, axis=1))
    before = _error(
        first, directions(second) * np.linalg.norm(first, axis=1, keepdims=True) if normalised else second
    )

    def change(_: ImageId, pair: Pair) -> Pair:
        return pair[0], Embedding(account.change(pair[1].vector, pair[0].vector))

    if left < _MOST_LEFT * before:
        yield Fix(account.id, account.text, change, account.details, tight=left < TIGHT * before)


def _offset(first: Array, second: Array) -> Iterator[Fix]:
    offset = (second - first).mean(axis=0)
    # A wrong input also moves all images one way, though never them alone.
    if _error(first, second - offset) < TIGHT * _error(first, second):
        text = "The candidate's embeddings have one vector added to them, as from a lost bias or a subtracted mean."
        yield _of_vectors("embedding_offset", text, lambda vector: vector - offset, tight=True)


def _reordered(first: Array, second: Array) -> Iterator[Fix]:
    own, other = directions(first), directions(second)
    before = _error(own, other)
    if first.shape[1] > _MOST_IN_A_TABLE or not _error(np.sort(own), np.sort(other)) < TIGHT * before:
        return
    # Only now, since it takes over a second.
    from scipy.optimize import linear_sum_assignment

    # A dimension is known by its values over all the images.
    table = linear_sum_assignment(own.T @ other, maximize=True)[1]
    if _error(own, other[:, table]) < TIGHT * before:
        text = "The candidate has its dimensions in another order."
        yield _of_vectors("dimension_order", text, lambda vector: vector[table], tight=True)


def _other_images(every: Pairs, pairs: Pairs) -> Iterator[Fix]:
    """every: the set of which `pairs` may be a sample."""
    some = _stacked(pairs)
    if some is None or {len(first.vector) for first, _ in every.values()} != {some[1].shape[1]}:
        return
    keys, others = list(every), directions(some[1])
    cosines = np.nan_to_num([others @ directions(first.vector) for first, _ in every.values()]).T
    places = {key: place for place, key in enumerate(keys)}
    sources = {
        key: int(row.argmax())
        for key, row in zip(pairs, cosines, strict=True)
        if 1 - row.max() < _MOST_LEFT**2 * (1 - row[places[key]]) - 1e-6
    }
    if not sources:
        return
    [(step, count)] = Counter(source - places[key] for key, source in sources.items()).most_common(1)
    which = "another image"
    if abs(step) == 1 and count > (1 - TIGHT) * len(sources):
        which = "the next image" if step > 0 else "the image before"
    yield Fix(
        "wrong_image",
        f"For {len(sources)} of {len(pairs)} images, the candidate has the embedding of {which}.",
        lambda key, pair: (every[keys[sources[key]]][REFERENCE], pair[CANDIDATE]) if key in sources else pair,
        {"images": len(sources)},
        tight=True,
    )
