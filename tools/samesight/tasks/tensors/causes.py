"""Faults in raw outputs: in which is which, then in the order of their values, and then in the values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations

import numpy as np

from samesight.base.arrays import Array
from samesight.core import value_fits
from samesight.core.fixes import TIGHT, Case, Causes, Fix, Pair, Pairs, applied
from samesight.core.ids import ImageId
from samesight.core.value_fits import Sides
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.tensors.weighing import named_alike

_IMAGES, _POINTS = 6, 4096
_MOST_OUTPUTS, _MOST_AXES, _MOST_VALUES = 16, 4, 2**23
# With fewer values, some order or line would fit them by chance.
_FEWEST_VALUES = 24
# A right order leaves less of the unlikeness than this, and less than this much of it in all.
_MOST_LEFT, _MOST_UNLIKE = 0.1, 0.2
_Move = Callable[[Array], Array]
"""Of an array that has the reference's shape, and the candidate's values as they lie in memory."""


class TensorCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        sample = {key: pairs[key] for key in list(pairs)[:_IMAGES]}
        names = list(next(iter(sample.values()))[0].arrays)[:_MOST_OUTPUTS] if sample else []
        fixes = list(_exchanged(sample)) if names else []
        for name in names:
            for fit in (_arrangement, _reversal, _values):
                if sides := _sides(applied(fixes, sample), name):
                    fixes += fit(name, sides)
        yield fixes


def _sides(sample: Pairs, name: str) -> list[Sides]:
    """None unless they are finite, and of one size throughout."""
    both = [
        (own.arrays.get(name), named_alike(own.arrays, other.arrays).get(name))
        for own, other in sample.values()
    ]
    found = [(first, second) for first, second in both if first is not None and second is not None]
    if len(found) < len(both) or len({(first.shape, second.shape) for first, second in found}) > 1:
        return []
    size = found[0][0].size
    if size != found[0][1].size or not _FEWEST_VALUES / len(found) <= size <= _MOST_VALUES:
        return []
    return found if all(np.isfinite(side).all() for sides in found for side in sides) else []


def _fix(cause: str, text: str, name: str, change: Callable[[Array, Array], Sides]) -> Fix:
    def changed(_: ImageId, pair: Pair) -> Pair:
        first, second = pair[0].arrays, named_alike(pair[0].arrays, pair[1].arrays)
        if name not in first or name not in second or first[name].size != second[name].size:
            return pair
        own, other = change(first[name], second[name])
        return Tensors({**first, name: own}), Tensors({**second, name: other})

    return Fix(cause, text, changed, tight=True)


def _points(values: Array) -> Array:
    return (
        values.flat[np.random.default_rng(0).integers(0, values.size, _POINTS)]
        if values.size > _POINTS
        else values.ravel()
    )


def _unlikeness(sample: Sequence[Sides], move: _Move = np.asarray) -> float:
    """By the correlation, which no gain changes."""
    moved = ((_points(first), _points(move(second.reshape(first.shape)))) for first, second in sample)
    return 1 - float(np.nan_to_num(np.corrcoef(*value_fits.pooled(moved))[0, 1]))


def _exchanged(sample: Pairs) -> Iterator[Fix]:
    """Outputs that have lost their names are known by their places."""
    first, second = (side.arrays for side in next(iter(sample.values())))
    if not 1 < len(first) == len(second) <= _MOST_OUTPUTS:
        return

    def unlikeness(name: str, other: str) -> float:
        if not first[name].size == second[other].size > 0:
            return np.inf
        return _unlikeness([(first[name], second[other])])

    places = dict(zip(first, second if first.keys() != second.keys() else first, strict=True))
    likest = {name: min(second, key=partial(unlikeness, name)) for name in first}
    moved = [name for name in first if likest[name] != places[name]]
    if not moved or len({*likest.values()}) < len(first):
        return
    if any(
        unlikeness(x, likest[x]) >= min(_MOST_LEFT * unlikeness(x, places[x]), _MOST_UNLIKE) for x in moved
    ):
        return

    def change(_: ImageId, pair: Pair) -> Pair:
        own: Mapping[str, Array] = pair[1].arrays
        return (pair[0], Tensors({x: own[likest[x]] for x in first})) if own.keys() == second.keys() else pair

    listed = ", ".join(f"{likest[name]} is the reference's {name}" for name in moved)
    yield Fix(
        "output_layout", f"The candidate's outputs are in another order: its {listed}.", change, tight=True
    )


def _best(sample: Sequence[Sides], moves: Sequence[_Move]) -> int | None:
    """The first of those that do best, if it is no accident."""
    left = [round(_unlikeness(sample, move), 9) for move in moves]
    bar = min(_MOST_LEFT * _unlikeness(sample), _MOST_UNLIKE)
    return int(np.argmin(left)) if left and min(left) < bar > 1e-6 else None


def _moving(cause: str, text: str, name: str, shape: tuple[int, ...], move: _Move) -> Fix:
    return _fix(
        cause,
        text,
        name,
        lambda own, other: (own, move(other.reshape(shape)) if own.shape == shape else other),
    )


def _arrangement(name: str, sample: Sequence[Sides]) -> Iterator[Fix]:
    shape, given = (side.shape for side in sample[0])
    sides = [length for length in shape if length > 1]

    def written_so(order: Sequence[int], values: Array) -> Array:
        return values.reshape(np.take(sides, order)).transpose(np.argsort(order)).reshape(shape)

    def read_so(order: Sequence[int], values: Array) -> Array:
        return values.reshape(sides).transpose(order).reshape(shape)

    orders = list(permutations(range(len(sides))))[1:] if len(sides) <= _MOST_AXES else []
    moves = [partial(move, order) for move in (written_so, read_so) for order in orders]
    if (best := _best(sample, moves)) is not None:
        stored = " x ".join(map(str, np.take(sides, orders[best % len(orders)])))
        deed = f"is transposed to {stored}" if best < len(orders) else f"was read as if it were {stored}"
        text = f"The candidate's {name} {deed}, and the reference's is {' x '.join(map(str, sides))}."
        yield _moving("output_layout", text, name, shape, moves[best])
    elif given != shape and _unlikeness(sample) < _MOST_UNLIKE:
        text = f"The candidate's {name} has the shape {given} in place of {shape}, with its values in the same order."
        yield _moving("output_layout", text, name, shape, np.asarray)


def _reversal(name: str, sample: Sequence[Sides]) -> Iterator[Fix]:
    shape = sample[0][0].shape
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    moves = [partial(np.flip, axis=axis) for axis in axes]
    if (best := _best(sample, moves)) is not None:
        in_colour = shape[axes[best]] == len(axes) == 3
        text = (
            f"The candidate's {name} is reversed along axis {axes[best]}{', as BGR is to RGB' * in_colour}."
        )
        yield _moving("output_channels" if in_colour else "output_layout", text, name, shape, moves[best])


def _values(name: str, sample: Sequence[Sides]) -> Iterator[Fix]:
    if sample[0][0].shape != sample[0][1].shape:
        return
    first, second = value_fits.pooled((_points(own), _points(other)) for own, other in sample)
    own = [other for _, other in sample]
    accounts = [
        *value_fits.sigmoids(),
        *value_fits.softmaxes(sample[0]),
        *value_fits.straight_lines(first, second, own),
        *value_fits.thresholds(first, second, own),
        *value_fits.stretches(sample),
    ]
    # A softmax needs whole arrays, so large ones are taken from fewer images.
    some = sample[: max(_MOST_VALUES // 8 // sample[0][0].size, 1)]
    wide = [(own.astype(np.float64), other.astype(np.float64)) for own, other in some]
    if (best := value_fits.best_account(wide, accounts)) and best[1] < TIGHT:
        account = best[0]
        yield _fix(account.id, f"In {name}, t{account.text[1:]}", name, account.applied)
