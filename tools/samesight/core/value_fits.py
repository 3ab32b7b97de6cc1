"""Values that are a straight line of another side's: a gain, an offset, and bytes read with the wrong sign."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import CANDIDATE

_LEVELS = 256


class Account(NamedTuple):
    """A cause, and the change of one side's values that undoes it."""

    id: str
    text: str
    change: Callable[[Array], Array]
    side: int = CANDIDATE
    details: Mapping[str, Any] = {}


def straight_lines(first: Floats, second: Floats, whole: Iterable[Array]) -> Iterator[Account]:
    """The simpler first. whole: the candidate's outputs, of which `second` may be a sample."""
    is_quantised = _has_eight_bits(whole)
    if line := _line(first, second):
        gain, offset = line
        plus = f"{'minus' if offset < 0 else 'plus'} {abs(offset):.3g}"
        name, text = "output_scale", f"The candidate's values are {gain:.4g} times the reference's, {plus}."
        if is_quantised:
            name, text = (
                "output_quantisation",
                f"{text} They have 8 bits: check the scale and the zero point.",
            )
        yield Account(name, text, _undone(line, np.asarray), details={"gain": gain, "offset": offset})
    if not is_quantised:
        return
    # Both ends of the range are taken, by the values around the reference's middle.
    span, middle = np.ptp(second) * _LEVELS / (_LEVELS - 1), (second.min() + second.max()) / 2

    def unwrapped(values: Array) -> Array:
        return np.asarray(values - span * (values > middle))

    if (line := _line(first, unwrapped(second))) and line[0] > 0:
        text = "The candidate's 8-bit values wrap around, as when int8 is read as uint8 or uint8 as int8."
        yield Account("output_quantisation", text, _undone(line, unwrapped))


def _has_eight_bits(outputs: Iterable[Array]) -> bool:
    levels = np.unique(np.hstack([np.unique(each)[: _LEVELS + 1] for each in outputs]))
    return 2 < len(levels) <= _LEVELS and bool(np.diff(levels).min() > np.ptp(levels) / _LEVELS / 2)


def _line(first: Floats, second: Floats) -> tuple[float, float] | None:
    """The gain and offset from the first to the second."""
    gain = float(np.mean((first - first.mean()) * (second - second.mean())) / (first.var() or np.inf))
    offset = float(second.mean() - gain * first.mean())
    return (gain, offset * (abs(offset) > 1e-3 * second.std()) + 0.0) if np.isfinite(gain) and gain else None


def _undone(line: tuple[float, float], read: Callable[[Array], Array]) -> Callable[[Array], Array]:
    gain, offset = line
    return lambda values: (read(values) - offset) / gain
