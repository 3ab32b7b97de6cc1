"""Faults in class ids: an offset, COCO's two numberings, or any other table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Indices
from samesight.core.fixes import CANDIDATE, REFERENCE, Fix, on_side

Relabel = Callable[[Any, Callable[[Indices], Indices]], Any]
"""A result with a function applied to its class ids."""

_LEAST_WITNESSES = 3
_CONSISTENT = 0.8
_MOST_NAMED = 4


class _Option(NamedTuple):
    id: str
    text: str
    side: int
    ids: Callable[[Indices], Indices]
    cost: float
    """How many more matches it needs than an offset, since it has more freedom."""
    details: Mapping[str, Any] = {}


def fit(first: Indices, second: Indices, relabel: Relabel) -> Iterator[Fix]:
    """first, second: the ids that the reference and the candidate give to the same things."""
    if np.sum(first != second) < _LEAST_WITNESSES:
        return
    options = [_offset(first, second), *_coco_tables(), *_own_table(first, second)]

    def matches(option: _Option) -> float:
        sides = [first, second]
        sides[option.side] = option.ids(sides[option.side])
        return float(np.sum(sides[0] == sides[1])) - option.cost

    best = max(options, key=matches)
    before = np.sum(first == second)
    if matches(best) + best.cost >= max(_CONSISTENT * len(first), before + _LEAST_WITNESSES):
        change = on_side(best.side, lambda _, result: relabel(result, best.ids))
        yield Fix(best.id, best.text, change, best.details, tight=before < _CONSISTENT * len(first))


def _looked_up(table: Mapping[int, int]) -> Callable[[Indices], Indices]:
    def ids(classes: Indices) -> Indices:
        known, places = np.unique(classes, return_inverse=True)
        new = np.array([table.get(label, label) for label in known.tolist()], np.int64)
        return new[places].reshape(classes.shape)

    return ids


def _offset(first: Indices, second: Indices) -> _Option:
    [(offset, _)] = Counter((second - first)[first != second].tolist()).most_common(1)
    text = f"The candidate's class ids are {abs(offset)} {'higher' if offset > 0 else 'lower'}."
    # Ids that ran off one end may have come round at the other.
    others = {b: a for a, b in zip(first.tolist(), second.tolist(), strict=True) if b - a != offset}
    low, high = min(first.min(), second.min()), max(first.max(), second.max())
    count = high + 1 - min(low, 0)
    wrapped = {b: a + offset for b, a in others.items() if abs(b - a - offset) == count}
    unwrap = _looked_up(wrapped)
    return _Option("class_offset", text, CANDIDATE, lambda ids: unwrap(ids) - offset, 0, {"offset": offset})


def _coco_tables() -> Iterator[_Option]:
    for dense_start in (0, 1):
        for sparse_start in (1, 0):
            table = {n + dense_start: coco - 1 + sparse_start for n, coco in enumerate(COCO_CATEGORY_IDS)}
            dense = f"counts COCO's 80 classes from {dense_start}"
            sparse = f"has COCO's 91 ids with their gaps, from {sparse_start}"
            for own, other, lookup in (
                (dense, sparse, table),
                (sparse, dense, {b: a for a, b in table.items()}),
            ):
                text = f"The candidate {own}, and the reference {other}."
                yield _Option("class_remap", text, CANDIDATE, _looked_up(lookup), 0.5)


def _own_table(first: Indices, second: Indices) -> Iterator[_Option]:
    """Each of the reference's classes has one id in the candidate. A class that is seen once fits any table."""
    table, witnesses = {}, 0
    for label in np.unique(first).tolist():
        others = second[first == label]
        [(other, count)] = Counter(others.tolist()).most_common(1)
        if other != label and count >= _CONSISTENT * len(others):
            table[label] = other
            witnesses += count - 1
    if witnesses < max(_LEAST_WITNESSES - 1, len(table) / 2):
        return
    listed = ", ".join(f"{a} is {b}" for a, b in list(table.items())[:_MOST_NAMED])
    more = f", and {len(table) - _MOST_NAMED} more" if len(table) > _MOST_NAMED else ""
    text = f"The candidate numbers its classes another way: {listed}{more}."
    inverse = {b: a for a, b in table.items()}
    # Classes that were merged cannot be told apart again, so the reference's are merged too.
    merged = len(inverse) < len(table) or np.isin(first[first == second], list(inverse)).any()
    side, lookup = (REFERENCE, table) if merged else (CANDIDATE, inverse)
    yield _Option(
        "class_remap", text, side, _looked_up(lookup), len(table) * 0.9, {"table": list(table.items())}
    )


COCO_CATEGORY_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
"""The ids of COCO's own 80 categories."""
