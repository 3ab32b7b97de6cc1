"""The search for causes in the port's network."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.core.findings import Cause, Status
from samesight.core.fixes import TIGHT, Case
from samesight.core.trail import Ranking
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.network.attributes import operator_attributes
from samesight.diagnosis.causes.network.calibration import Calibration
from samesight.diagnosis.causes.network.inside import Inside
from samesight.diagnosis.causes.network.output_scale import after_the_weights, shared_output_scale
from samesight.diagnosis.causes.network.overflow import overflow_on_runner
from samesight.diagnosis.causes.network.ranking import ranked
from samesight.diagnosis.causes.network.rounding import Rounding
from samesight.diagnosis.causes.reruns import Reruns
from samesight.models.types import OnnxGraph

_log = logging.getLogger("samesight")
# A quantised port that loses less than this, in percent, has little to gain from other ranges.
_SLIGHT_LOSS = 2.0
_FEWEST_TO_SPLIT, _MOST_CALIBRATED = 6, 10


def with_network_causes(
    verdict: Verdict, port: Reruns, original: Reruns | None, boxes_only: bool, may_export: bool = False
) -> Verdict:
    """A cause that is shown is a fault, even where the verdict had taken it for a quantiser's noise."""
    inside = Inside(Case(verdict, boxes_only), port, original, may_export)
    for search in _searches(verdict, inside):
        # A graph that cannot be changed or run so says nothing about the port.
        with suppress(SamesightError), explained("a change failed"), np.errstate(all="ignore"):
            if (causes := search()) and _is_a_fault(verdict, causes[-1]):
                left = causes[-1].details["difference_left"]
                fault = f"A change in the network takes away {1 - left:.0%} of the difference."
                found = verdict.decided(faults=verdict.faults or [fault])
                clues = () if causes[-1].complete else ("No known cause for the rest.",)
                return replace(found, causes=tuple(causes), clues=clues)
    return verdict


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
    with suppress(SamesightError), explained("a change failed"), np.errstate(all="ignore"):
        rounding = Rounding.of(inside)
        return ranked(rounding) if rounding else None
    return None


def _searches(verdict: Verdict, inside: Inside) -> Iterator[Callable[[], list[Cause]]]:
    if not any(tally.total for tally in verdict.tallies.values()):
        return
    is_different = verdict.status is Status.DIFFERENT
    if isinstance(inside.trials.port.model.graph, OnnxGraph) and (is_different or inside.has_another_graph):
        yield partial(_in_onnx, inside, is_different)
    if is_different:
        yield partial(overflow_on_runner, inside.trials)
    if is_different or (verdict.loss and verdict.loss.estimate > _SLIGHT_LOSS):
        yield partial(_in_ranges, inside)
    if is_different:
        yield partial(operator_attributes, inside)


def _in_onnx(inside: Inside, is_different: bool) -> list[Cause]:
    from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
    from samesight.diagnosis.causes.network.onnx_overflow import overflow_in_file
    from samesight.diagnosis.causes.network.training_mode import hidden_dropout, training_mode

    if not isinstance(inside.port, OnnxEditor):
        return []
    if not is_different:
        return hidden_dropout(inside, inside.port)
    return training_mode(inside, inside.port) or overflow_in_file(inside, inside.port)


def _in_ranges(inside: Inside) -> list[Cause]:
    rounding, trials = Rounding.of(inside), inside.trials
    if rounding is None:
        return []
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
    calibration, found = Calibration(rounding, extremes), shared_output_scale(rounding, extremes, {})
    if found and found[0].complete:
        return [found[0]]
    if not found and calibration.unfit:
        # Each of the two faults can hide what undoing the other gains.
        found = shared_output_scale(rounding, extremes, calibration.needed)
    shared, in_float = found or (None, ())
    ranges = calibration.cause(others, in_float)
    complete = bool(ranges and ranges.complete)
    return [replace(cause, complete=complete) for cause in (shared, ranges) if cause]
