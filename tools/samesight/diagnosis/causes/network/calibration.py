"""`calibration_range`: ranges that were measured on other images, or under another normalisation."""

import math
from collections.abc import Collection, Sequence

from samesight.core.findings import Cause
from samesight.core.ids import ImageId
from samesight.diagnosis.causes.network.editors import Extremes, Quantiser
from samesight.diagnosis.causes.network.rounding import Rounding

# The extremes of two sets of like photographs are seldom further apart than this. To clip costs more than a bit does.
_TOO_WIDE, _TOO_NARROW = 2.0, 1.25
_MOST_LEFT = 0.5
# These have a range by definition, which no tool calibrates.
_BOUNDED = ("sigmoid", "logistic", "softmax", "tanh")


class Calibration:
    def __init__(self, rounding: Rounding, extremes: Extremes) -> None:
        self._rounding, self._extremes = rounding, extremes
        self.needed = _recalibrated(rounding, extremes)
        misfits = {place: _misfit(rounding.quantisers[place], each) for place, each in self.needed.items()}
        self.unfit = {place: misfit for place, misfit in misfits.items() if misfit > 1}

    def cause(self, keys: Sequence[ImageId], in_float: Collection[int] = ()) -> Cause | None:
        """keys: images other than those of the extremes. in_float: operators that another cause has taken out."""
        rounding, trials = self._rounding, self._rounding.trials
        unfit = [place for place in self.unfit if rounding.owners[place] not in in_float]
        if not unfit or not rounding.is_reproduced():
            return None
        before = rounding.attempt(in_float) if in_float else rounding.as_it_is
        outcome = trials.shown(rounding.attempt(in_float, self.needed), keys, before, _MOST_LEFT)
        if outcome is None:
            return None
        # Any range gains a little from photographs so like these. The unfit ones must bring half of the gain.
        alone = rounding.attempt(in_float, {place: self.needed[place] for place in unfit})
        if 1 - trials.left(alone, keys, before) < (1 - outcome.left) / 2:
            return None
        own = rounding.quantisers
        is_input = own[unfit[0]].tensor not in rounding.makers
        named = unfit[0] if is_input else max(unfit, key=self.unfit.__getitem__)
        tensor = own[named].tensor
        text = (
            f"{'The input' if is_input else 'The tensor'} {tensor} is quantised for {_span(own[named][1:3])}, and on "
            f"these images holds {_span(self._extremes[tensor])}. {len(unfit):,} of {len(own):,} ranges are far too "
            f"wide or too narrow. {rounding.simulation.how_to_calibrate()}"
        )
        details = {
            "tensor": tensor,
            "is_input": is_input,
            "range": own[named][1:3],
            "needed": self._extremes[tensor],
            "tensors": list(dict.fromkeys(own[place].tensor for place in unfit)),
        }
        return outcome.cause("calibration_range", text, details)


def _span(ends: tuple[float, float]) -> str:
    return " to ".join(f"{end + 0.0:.3g}" for end in ends)


def _misfit(own: Quantiser, needed: Quantiser) -> float:
    """Over 1 if it is too wide or too narrow."""
    width = own.high - own.low
    covering = max(own.high, needed.high) - min(own.low, needed.low)
    return max(width / (needed.high - needed.low) / _TOO_WIDE, covering / width / _TOO_NARROW)


def _recalibrated(rounding: Rounding, extremes: Extremes) -> dict[int, Quantiser]:
    """By the tool's own rules, as far as the file shows them: ranges that were shared or symmetric stay so."""
    quantisers = rounding.quantisers
    is_symmetric = all(each.low == 0 or abs(each.low + each.high) < 1.5 * each.step for each in quantisers)
    needed: dict[int, Quantiser] = {}
    for group in _groups(rounding):
        own = quantisers[group[0]]
        kinds = (rounding.operators[rounding.owners[place]].kind.lower() for place in group)
        is_bounded = any(kind in _BOUNDED for kind in kinds) and math.isclose(
            own.high, 1, abs_tol=2 * own.step
        )
        ends = [end for place in group for end in extremes[quantisers[place].tensor]]
        low, high = min(ends), max(ends)
        if is_symmetric and own.low < 0:
            low, high = min(low, -high), max(high, -low)
        if not is_bounded and 0 < high - low < math.inf:
            needed |= dict.fromkeys(group, own.spanning(low, high))
    return dict(sorted(needed.items()))


def _groups(rounding: Rounding) -> list[list[int]]:
    """The quantisers that have one range across an operator, as around a reshape or a pooling."""
    quantisers = rounding.quantisers
    by_tensor: dict[str, list[int]] = {}
    for place, each in enumerate(quantisers):
        by_tensor.setdefault(each.tensor, []).append(place)
    groups = {place: [place] for place in range(len(quantisers))}
    for operator in (each for each in rounding.operators if not each.has_weights):
        firsts: dict[object, int] = {}
        for place in (
            own for name in (*operator.inputs, *operator.outputs) for own in by_tensor.get(name, ())
        ):
            group, other = groups[firsts.setdefault(quantisers[place][1:], place)], groups[place]
            if group is not other:
                group += other
                groups |= dict.fromkeys(other, group)
    return [group for place, group in groups.items() if group[0] == place]
