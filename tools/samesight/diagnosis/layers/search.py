"""One pass over all layers, and a bisection for a fault that the pass hides."""

import bisect
import logging
import math
from collections.abc import Iterator, Sequence

from samesight.base.errors import SamesightError, explained
from samesight.core.noise import SCALES
from samesight.core.tolerances import tolerances_at
from samesight.core.trail import Measure, Pair, Trail
from samesight.diagnosis.layers.measuring import measure

_log = logging.getLogger("samesight")
_WINDOW_BYTES = 2**28
# Rounding can swap the entries that lie at a top-k's cut, or at a threshold.
_LEAST_CHANGED_SHARE = 0.05
_MOST_CONFIRMED = 3
_MOST_REFUSED = 8
_UNMEASURED = Measure(math.nan)


class _Search:
    def __init__(self, pair: Pair, precision: str) -> None:
        self.pair, self.tolerance, self.runs = pair, tolerances_at(SCALES[precision]).tensor_error, 0
        self.refused = 0

    def departs(self, index: int, found: Measure) -> bool:
        is_choice = self.pair.expected(index).dtype.kind != "f"
        return found.error > (max(self.tolerance, _LEAST_CHANGED_SHARE) if is_choice else self.tolerance)

    def each_apart(self) -> Iterator[Measure]:
        """In windows, so that memory does not grow with the depth."""
        count, start, held = len(self.pair.layers), 0, 0
        for end in range(1, count + 1):
            held += self.pair.expected(end - 1).nbytes
            if held > _WINDOW_BYTES or end == count:
                _log.info("Comparing layers %d to %d of %d", start + 1, end, count)
                yield from self._window(start, end)
                start, held = end, 0

    def _window(self, start: int, end: int) -> list[Measure]:
        """A runtime may refuse a layer that is cut from its neighbours. The others are still compared."""
        self.runs += 1
        try:
            with explained(f"{self.pair.layers[start].name} cannot be run by itself"):
                outputs = self.pair.apart(start, end)
        except SamesightError:
            self.refused += end - start == 1
            if self.refused > _MOST_REFUSED:
                raise
            middle = (start + end) // 2
            return (
                [_UNMEASURED] if middle == start else self._window(start, middle) + self._window(middle, end)
            )
        return [
            measure(self.pair.expected(index), outputs[index], self.pair.layers[index].limits)
            for index in range(start, end)
        ]

    def together(self, start: int, end: int) -> Measure | None:
        """The worst of the subgraph's outputs, if one departs."""
        self.runs += 1
        found = {
            index: measure(self.pair.expected(index), actual, self.pair.layers[index].limits)
            for index, actual in self.pair.joined(start, end).items()
        }
        return max((each for index, each in found.items() if self.departs(index, each)), default=None)

    def smallest_subgraph(self) -> tuple[range, Measure] | None:
        """Among the layers before the first choice: after one, a near-tie would pass for a fault."""
        layers = range(len(self.pair.layers))
        depth = next((index for index in layers if self.pair.expected(index).dtype.kind != "f"), len(layers))
        if not depth or not self.together(0, depth):
            return None
        _log.info("No layer differs by itself, but they do together. Looking for the fewest")
        end = bisect.bisect_left(range(depth), True, lo=1, key=lambda end: bool(self.together(0, end)))
        start = (
            bisect.bisect_left(range(end), True, lo=1, key=lambda start: not self.together(start, end)) - 1
        )
        found = self.together(start, end)
        return (range(start, end), found) if found else None


def _best_first(pair: Pair, suspects: Sequence[int], measures: Sequence[Measure]) -> list[int]:
    """A part that could not be paired may only order its rows otherwise, so a layer that departs comes before it.

    But after a part that gives another shape, the reference's tensors are not what the port was made for.
    """
    parts = [index for index in suspects if pair.layers[index].unpaired]
    end = next((index for index in parts if measures[index].problem == "shape"), len(measures))
    layers = [index for index in suspects if index < end and not pair.layers[index].unpaired]
    return [*layers[:_MOST_CONFIRMED], *parts[:_MOST_CONFIRMED]]


def follow(pair: Pair, precision: str, image: str) -> Trail:
    search = _Search(pair, precision)
    measures = list(search.each_apart())
    suspects = [index for index, found in enumerate(measures) if search.departs(index, found)]
    subgraph, departure, hidden = None, None, False
    # Exposing tensors changes what a runtime fuses, so a suspect must also fail with nothing else exposed.
    for index in _best_first(pair, suspects, measures):
        if departure := search.together(index, index + 1) if pair.can_join else measures[index]:
            subgraph = range(index, index + 1)
            break
    if subgraph is None and pair.can_join and (found := search.smallest_subgraph()):
        (subgraph, departure), hidden = found, True
    refused = [layer.name for layer, found in zip(pair.layers, measures, strict=True) if found is _UNMEASURED]
    notes = [f"The runner cannot run these layers by themselves: {', '.join(refused)}."] if refused else []
    return Trail(
        image, pair.layers, measures, search.tolerance, subgraph, departure, hidden, search.runs, notes
    )
