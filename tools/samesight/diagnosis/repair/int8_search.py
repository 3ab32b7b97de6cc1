"""The quickest int8 file within the budget for the loss, and its verdict on images that the search has not seen."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.repair.int8_outcome import Int8Repair, Point
from samesight.diagnosis.repair.int8_trials import Int8Trials
from samesight.diagnosis.repair.trials import now
from samesight.onnx_tools.int8.mending import Mended

_log = logging.getLogger("samesight")
# Of the layers' work, the part that each further point computes in float.
_SHARES = (0.03, 0.08, 0.15, 0.25, 0.4, 0.6)
# The file of weights alone, the verdicts and the timings take about as long as this many trials.
_CLOSING_TRIALS = 4
_FOR_RANKING = 0.5
_BITS = (8, 16)
_CLEARLY_SLOWER = 1.1


class Int8Search:
    """Its steps count from the file with most in int8 to the one with only its weights so.

    Those before 0 are the mends of another tool's file. With integers only, there is a step for each of `_BITS`.
    """

    def __init__(
        self,
        files: Int8Trials,
        deadline: float,
        every_point: bool,
        mends: Sequence[Mended] = (),
        integers_only: bool = False,
    ) -> None:
        """every_point: whether to go on past the first that is within the budget."""
        self._files, self._trials, self._mends, self._integers_only = (
            files,
            files.trials,
            mends,
            integers_only,
        )
        self._deadline, self._every_point = deadline, every_point
        self._layers = frozenset(() if integers_only else files.quantiser.work)
        self._points: dict[int, Point] = {}
        self._timed: dict[int | None, float] = {}
        self._longest, self._finished = 0.0, True
        # A runtime that must round each convolution's output pays for the channels' factors. The others fuse them.
        self._all_in_int8 = [False, True] if files.format.kernels.rounds_outputs else [True]
        self._last = len(_BITS) - 1 if integers_only else len(self._all_in_int8) + len(_SHARES)

    def run(self) -> Int8Repair:
        steps = range(-len(self._mends), self._last)
        first = next((step for step in steps if _is_safe(self._point(step))), None)
        for step in steps if self._every_point else ():
            self._point(step)
        # Activations of 16 bits are too slow on a CPU to be tried just for the table.
        if first is None or self._every_point or not self._integers_only:
            self._point(self._last)
        if first is None:
            first = min(self._points, key=lambda step: _preference(self._points[step].verdict, step))
        if self._kernels_cost_time(first):
            first = self._last
        verdicts: dict[int, Verdict] = {}
        notes: dict[int, list[str]] = {}
        for step, point in self._safer_from(first):
            _log.info("Judging on the other %s", count_of(len(self._trials.unseen), "image"))
            verdicts[step] = unseen = self._files.verdict(point.files[0], self._trials.unseen)
            # A small bias can pass in each half and show in both together, where `check` would find it.
            if unseen.same and not (whole := self._files.on_all(point.verdict, unseen)).same:
                verdicts[step] = whole
                notes[step] = [
                    "It is the same on the unseen images alone. The verdict below is on all of them."
                ]
            if verdicts[step].same:
                break
        best = min(verdicts, key=lambda step: _preference(verdicts[step], step))
        return self._outcome(best, verdicts[best], len(verdicts), notes.get(best, []))

    def _kernels_cost_time(self, step: int) -> bool:
        """Whether this mix is clearly slower than the file with only its weights in int8, which rounds less."""
        if self._files.format.is_for_another_device or step < 0 or not _is_safe(self._points[self._last]):
            return False
        seconds = self._seconds()
        return seconds[step] > _CLEARLY_SLOWER * seconds[self._last]

    def _seconds(self) -> Mapping[int | None, float]:
        """Of each step so far, and under None of the float model."""
        if not self._timed.keys() >= self._points.keys():
            _log.info("Timing the files against fp32")
            steps = sorted(self._points)
            seconds = self._files.seconds([self._points[step].files[0] for step in steps])
            self._timed = dict(zip([None, *steps], seconds, strict=True))
        return self._timed

    def _safer_from(self, step: int) -> Iterator[tuple[int, Point]]:
        """In growing strides, since each further file that is judged on the unseen images makes them less so."""
        stride = 1
        while step < self._last:
            if point := self._point(step):
                yield step, point
                stride *= 2
            step += max(stride // 2, 1)
        if point := self._point(self._last):
            yield self._last, point

    def _point(self, step: int) -> Point | None:
        """None if there is no time for it, or it is another step's too."""
        if step in self._points:
            return self._points[step]
        if len(self._all_in_int8) <= step < self._last and self._time_left() < self._longest:
            self._finished = False
            return None
        if (in_float := self._in_float(step)) is None:
            return None
        started = now()
        point = self._points[step] = self._tried(step, in_float)
        self._longest = max(self._longest, now() - started)
        mix = point.mend or point.integers or f"{count_of(len(in_float), 'layer')} in float"
        _log.info("With %s: %s", mix, point.outcome)
        return point

    def _in_float(self, step: int) -> frozenset[str] | None:
        if step == self._last:
            return self._layers
        if step < len(self._all_in_int8):
            return frozenset()
        mixes = mixes_of(self._ranking, self._files.quantiser.work)
        index = step - len(self._all_in_int8)
        return None if mixes[index] in (frozenset(), self._layers, *mixes[:index]) else mixes[index]

    def _tried(self, step: int, in_float: frozenset[str]) -> Point:
        if self._integers_only:
            files, notes = self._files.write_in_integers(_BITS[step])
            return self._judged(files, activation_bits=_BITS[step], notes=notes)
        if step < 0:
            return self._judged(self._files.write(self._mends[step].model), mend=self._mends[step].change)
        quantiser = self._files.quantiser
        equalised, arithmetic = (
            step >= len(self._all_in_int8) or self._all_in_int8[step],
            quantiser.arithmetic,
        )
        return self._judged(
            self._files.write(quantiser.model(in_float, equalised)),
            in_float=in_float,
            fp32_share=math.fsum(arithmetic[name] for name in in_float) / (sum(arithmetic.values()) or 1),
            equalised=equalised,
        )

    def _judged(self, files: Sequence[Path], **mix: Any) -> Point:
        verdict = self._files.verdict(files[0], self._trials.searched)
        return Point(size=sum(file.stat().st_size for file in files), verdict=verdict, files=files, **mix)

    @cached_property
    def _ranking(self) -> list[list[str]]:
        """First comes what disturbs the results most for its work. Neighbours go together if time is short."""
        work = self._files.quantiser.work
        _log.info("Measuring what int8 does to each of %s", count_of(len(work), "layer"))
        waiting, until = list(work), now() + _FOR_RANKING * self._time_left()
        measured: list[tuple[float, list[str]]] = []
        started = now()
        while waiting:
            each = (now() - started) / len(measured) if measured else 0
            affordable = max((until - now()) / each, 1) if each else math.inf
            count = max(math.ceil(len(waiting) / affordable), 1)
            group, waiting = waiting[:count], waiting[count:]
            measured.append(
                (self._files.disturbance(group) / (sum(map(work.__getitem__, group)) or 1), group)
            )
        return [group for _, group in sorted(measured, key=lambda entry: -entry[0])]

    def _time_left(self) -> float:
        return self._deadline - now() - _CLOSING_TRIALS * self._longest

    def _outcome(self, chosen: int, verdict: Verdict, attempts: int, notes: Sequence[str]) -> Int8Repair:
        trials, steps, seconds = self._trials, sorted(self._points), self._seconds()
        points = [replace(self._points[step], seconds=seconds[step]) for step in steps]
        point = points[steps.index(chosen)]
        return Int8Repair(
            model=trials.model.name,
            on=str(trials.target),
            searched=len(trials.searched),
            trials=len(points),
            resumed=0,
            finished=self._finished,
            verdict=verdict,
            attempts=attempts,
            fp32_share=point.fp32_share,
            fp32_s=seconds[None],
            lowered_s=seconds[steps[0]],
            mixed_s=point.seconds,
            notes=[*trials.left_out(), *notes, *point.notes],
            points=points,
            chosen=point,
            layers=len(self._layers),
            float_size=self._files.format.float_bytes,
            weight_bits=self._files.format.weight_bits,
        )


def mixes_of(ranking: Sequence[Sequence[str]], work: Mapping[str, float]) -> list[frozenset[str]]:
    """For each of the shares, the first of the ranking whose work comes nearest to it."""
    sums = [0, *accumulate(sum(work[name] for name in group) for group in ranking)]
    counts = (
        min(range(len(sums)), key=lambda count: abs(sums[count] - share * sums[-1])) for share in _SHARES
    )
    return [frozenset().union(*ranking[:count]) for count in counts]


def _is_safe(point: Point | None) -> bool:
    """With a standard error to spare, so that it is likely to be the same on other images too. A mend needs none."""
    if point is None or not point.verdict.same:
        return False
    loss = point.verdict.loss
    return bool(point.mend) or loss is None or loss.estimate + loss.sampling_error <= loss.budget


def _preference(verdict: Verdict, step: int) -> tuple[float, ...]:
    """The quickest that is the same comes first. Of the others, the one that has no fault and loses least."""
    if verdict.same:
        return 0, step
    return 1, bool(verdict.faults), verdict.loss.estimate if verdict.loss else 0, -step
