"""`fp16_overflow`: values over 65,504, where a runner has chosen the layers that are in half precision."""

from collections.abc import Mapping
from typing import Any

from samesight.core.findings import Cause
from samesight.core.plan import plan_keeping
from samesight.diagnosis.causes.network.attempts import Attempt, Outcome, Trials

LARGEST_FP16 = 65_504.0
MEASURED_IMAGES = 8


def overflow_on_runner(trials: Trials) -> list[Cause]:
    pipeline = trials.port.pipeline
    runner, graph = pipeline.runner, pipeline.model.graph
    if pipeline.target.precision != "fp16" or graph.precision != "fp32" or "fp16" not in runner.mixes:
        return []
    layers = runner.sensitivity(trials.inputs(trials.keys[:MEASURED_IMAGES]))
    kept = runner.plan.kept if runner.plan else frozenset()
    lowered = [layer for layer in layers if layer.lowers and layer.name not in kept]
    over = [layer for layer in lowered if layer.largest > LARGEST_FP16]
    if not over:
        return []
    # Other images reach a little further.
    names = [layer.name for layer in lowered if layer.largest > LARGEST_FP16 / 2]
    plan = plan_keeping({*kept, *names}, layers, pipeline.target.runner, "fp16")
    outcome = trials.shown(Attempt(trials.port, lambda _: graph, plan=plan))
    advice = f"`samesight repair --on {pipeline.target}` keeps such layers in fp32."
    if outcome is None:
        return []
    details = {"node": over[0].name, "nodes": names}
    return [overflow_cause(outcome, f"The layer {over[0].name}", over[0].largest, advice, details)]


def overflow_cause(
    outcome: Outcome, subject: str, largest: float, advice: str, details: Mapping[str, Any]
) -> Cause:
    text = f"{subject} reaches {largest:,.0f}, and fp16 ends at {LARGEST_FP16:,.0f}. {advice}"
    return outcome.cause("fp16_overflow", text, {**details, "largest": largest})
