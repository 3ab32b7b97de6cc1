"""The search for causes in the port's network."""

import logging
import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.core.findings import Cause, Status
from samesight.core.fixes import TIGHT, Case
from samesight.core.trail import ONLY_QUANTISATION, Ranking
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.network.attributes import operator_attributes
from samesight.diagnosis.causes.network.calibration import Calibration
from samesight.diagnosis.causes.network.inside import Inside
from samesight.diagnosis.causes.network.output_scale import after_the_weights, shared_output_scale
from samesight.diagnosis.causes.network.overflow import overflow_on_runner
from samesight.diagnosis.causes.network.ranking import ranked
from samesight.diagnosis.causes.network.rounding import Rounding
from samesight.diagnosis.causes.reruns import Reruns
from samesight.models.types import Graph, OnnxGraph

_log = logging.getLogger("samesight")
# A quantised port that loses less than this, in percent, has little to gain from other ranges.
_SLIGHT_LOSS = 2.0
_FEWEST_TO_SPLIT, _MOST_CALIBRATED = 6, 10


def with_network_causes(
    verdict: Verdict, port: Reruns, original: Reruns | None, boxes_only: bool, may_export: bool = False
) -> Verdict:
    """With a cause, or with a clue if plain rounding is the whole difference. With either, the search is over.

    A cause that is shown is a fault, even where the verdict had taken it for a quantiser's noise.
    """
    if not any(tally.total for tally in verdict.tallies.values()):
        return verdict
    inside = Inside(Case(verdict, boxes_only), port, original, may_export)
    rounding = cache(partial(Rounding.of, inside))
    for search in _searches(verdict, inside, rounding):
        with _trying():
            if (causes := search()) and _is_a_fault(verdict, causes[-1]):
                left = causes[-1].details["difference_left"]
                fault = f"A change in the network takes away {1 - left:.0%} of the difference."
                found = verdict.decided(faults=verdict.faults or [fault])
                clues = () if causes[-1].complete else ("No known cause for the rest.",)
                return replace(found, causes=tuple(causes), clues=clues)
    with _trying():
        # What it does to scores and boxes would otherwise pass for a fault in the output code.
        own = rounding() if verdict.status is Status.DIFFERENT else None
        outcome = own.trials.shown(own.in_float, before=own.as_it_is) if own and own.is_reproduced() else None
        if outcome and outcome.complete:
            clue = (
                f"With nothing rounded the port is sound, and the difference falls by {1 - outcome.left:.0%}."
            )
            return replace(verdict, clues=(f"{ONLY_QUANTISATION} {clue}",))
    return verdict


@contextmanager
def _trying() -> Iterator[None]:
    """A graph that cannot be changed, or run so, says nothing about the port."""
    with suppress(SamesightError), explained("a change failed"), np.errstate(all="ignore"):
        yield


def _is_a_fault(verdict: Verdict, cause: Cause) -> bool:
    """A port that is within its budget is not faulty just because it could be quantised better."""
    if verdict.status is Status.DIFFERENT or (verdict.loss and verdict.loss.estimate > verdict.loss.budget):
        return True
    return bool(cause.details["difference_left"] < TIGHT or cause.details.get("is_input"))


def unless_in_training(
    verdict: Verdict, withheld: Verdict, port: Reruns, original: Reruns, boxes_only: bool
) -> Verdict:
    """A norm in training mode writes to its statistics, so such a port can give two answers on a sound runtime."""
    if verdict.faults and [cause.details["sides"] for cause in withheld.causes] == [["candidate"]]:
        found = with_network_causes(verdict, port, original, boxes_only)
        if [cause.id for cause in found.causes] == ["training_mode"]:
            return found
    return withheld


def ranking_of(verdict: Verdict, port: Reruns, original: Reruns, boxes_only: bool) -> Ranking | None:
    inside = Inside(Case(verdict, boxes_only), port, original, may_export=True)
    with _trying():
        rounding = Rounding.of(inside)
        return ranked(rounding) if rounding else None
    return None


def _searches(
    verdict: Verdict, inside: Inside, rounding: Callable[[], Rounding | None]
) -> Iterator[Callable[[], list[Cause]]]:
    graph = inside.trials.port.model.graph
    if verdict.status is Status.DIFFERENT:
        if isinstance(graph, OnnxGraph):
            yield partial(_in_onnx, inside, is_different=True)
        yield partial(_in_sums, inside)
        yield partial(overflow_on_runner, inside.trials)
        yield lambda: _in_ranges(rounding())
        yield partial(operator_attributes, inside)
    elif not inside.is_one_graph:
        if may_hide_dropout(graph):
            yield partial(_in_onnx, inside, is_different=False)
        if verdict.loss and verdict.loss.estimate > _SLIGHT_LOSS:
            yield partial(_in_sums, inside)
            yield lambda: _in_ranges(rounding())


def may_hide_dropout(graph: Graph) -> bool:
    """A sound port is not parsed again for nothing."""
    if not isinstance(graph, OnnxGraph):
        return False
    with graph.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"Dropout") >= 0


def _in_onnx(inside: Inside, is_different: bool) -> list[Cause]:
    if inside.port is None:
        return []
    from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
    from samesight.diagnosis.causes.network.onnx_overflow import overflow_in_file
    from samesight.diagnosis.causes.network.training_mode import hidden_dropout, training_mode

    if not isinstance(inside.port, OnnxEditor):
        return []
    if not is_different:
        return hidden_dropout(inside, inside.port)
    return training_mode(inside, inside.port) or overflow_in_file(inside, inside.port)


def _in_sums(inside: Inside) -> list[Cause]:
    pipeline = inside.trials.port.pipeline
    is_int8 = inside.trials.case.verdict.candidate.precision == "int8"
    may_saturate = is_int8 and pipeline.target.device == "cpu" and pipeline.runner.weight_bits() < 8
    if not (may_saturate and isinstance(pipeline.model.graph, OnnxGraph) and inside.port):
        return []
    from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
    from samesight.diagnosis.causes.network.saturation import saturation

    assert isinstance(inside.port, OnnxEditor)
    return saturation(inside.trials, inside.port)


def _in_ranges(rounding: Rounding | None) -> list[Cause]:
    if rounding is None:
        return []
    trials = rounding.trials
    _log.info("Measuring the ranges that the port's tensors need")
    keys = trials.keys
    calibrating = (
        keys[::-1][: min(len(keys) // 3, _MOST_CALIBRATED)] if len(keys) >= _FEWEST_TO_SPLIT else keys
    )
    others = [key for key in keys if key not in calibrating] or keys
    joins = [rounding.operators[place] for place in after_the_weights(rounding.operators)]
    tensors = {each.tensor for each in rounding.quantisers}
    tensors |= {name for each in joins if each.joins for name in each.inputs}
    threads = trials.port.pipeline.target.threads
    extremes = rounding.simulation.extremes(sorted(tensors), trials.inputs(calibrating), threads)
    shared, in_float = shared_output_scale(rounding, extremes) or (None, ())
    if shared and shared.complete:
        return [shared]
    ranges = Calibration(rounding, extremes).cause(others, in_float)
    complete = bool(ranges and ranges.complete)
    return [replace(cause, complete=complete) for cause in (shared, ranges) if cause]
