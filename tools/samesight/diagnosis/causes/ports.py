"""The causes of a difference in a port that can be run again: its slots, its runtime, its input or its results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from samesight.base.errors import SamesightError
from samesight.core.findings import Cause, Status
from samesight.core.fixes import TIGHT, Case, Pairs, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.preprocessing import with_causes_by_running
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.diagnosis.causes.slots import with_slots
from samesight.inputs.settings import Settings
from samesight.models.types import FileGraph
from samesight.runners.choice import second_target
from samesight.sides.pipeline import Pipeline

_SCREENED = 4


def with_causes_of_port(
    verdict: Verdict, port: Pipeline, paths: Mapping[ImageId, Path], reference: Settings, boxes_only: bool
) -> Verdict:
    """reference: the settings that the reference ran with."""
    if verdict.status is not Status.DIFFERENT:
        return verdict
    # Where the second runtime cannot run the file, it says nothing about it.
    with suppress(SamesightError):
        verdict = _with_second_runtime(Case(verdict, boxes_only), port, paths)
    verdict = verdict if verdict.causes else with_slots(verdict, boxes_only)
    return (
        verdict
        if verdict.causes
        else with_causes_by_running(verdict, Reruns(port, paths), reference, boxes_only)
    )


def _with_second_runtime(case: Case, port: Pipeline, paths: Mapping[ImageId, Path]) -> Verdict:
    verdict, first, model = case.verdict, port.target, port.model
    as_it_is = isinstance(model.graph, FileGraph) and first.precision in ("fp32", model.graph.precision)
    target = second_target(model.graph, first) if as_it_is else None
    if target is None:
        return verdict
    with Pipeline(model, target) as second:
        second.decoder = port.decoder

        def pairs_for(keys: Sequence[ImageId]) -> Pairs:
            results = second.record({key: paths[key] for key in keys}).by_image
            return {key: (case.pairs[key][0], result) for key, result in results.items()}

        worst = pairs_for(verdict.worst_first()[:_SCREENED])
        before = sum(distance(*case.pairs[key]) for key in worst)
        if sum(distance(*pair) for pair in worst.values()) >= TIGHT * before:
            note = f"{model.name} differs on {target.runner} too, so {first.runner} is not at fault."
            also = judged(case, worst).status is Status.DIFFERENT
            return replace(verdict, notes=[*verdict.notes, note]) if also else verdict
        pairs = pairs_for(list(case.pairs))
    other = judged(case, pairs)
    if len(pairs) < len(case.pairs) or not is_fixed(other):
        return verdict
    text = f"{first.runner} is at fault, and not {model.name}: on {target.runner} that file agrees."
    flags, details = ("--on", target.runner), {"faulty": first.runner, "sound": target.runner}
    return replace(
        verdict, causes=(Cause("runtime", text, agreement(verdict), agreement(other), True, flags, details),)
    )
