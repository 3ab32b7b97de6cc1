"""What running a side again shows: a fault that noise hid, and causes in slots, runtime, input or results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from samesight.base.errors import SamesightError
from samesight.core.findings import Cause, Outcome, Status, part_of
from samesight.core.fixes import TIGHT, Case, Pairs, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import COMES_NEAR, with_undone_fault
from samesight.diagnosis.causes.network.search import may_hide_dropout, with_network_causes
from samesight.diagnosis.causes.preprocessing import with_causes_by_running
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.diagnosis.causes.sizes import may_be_of_size, with_size_undone
from samesight.diagnosis.causes.slots import with_slots
from samesight.diagnosis.causes.trials import restoring
from samesight.inputs.settings import Settings
from samesight.models.types import FileGraph, Model
from samesight.runners.choice import second_target
from samesight.sides.pipeline import Pipeline

_SCREENED = 4
_MAY_BE_BUILT_IN = ("input_layout", "channel_order", "scaling")
_Step = Callable[[Verdict], Verdict]


def examined_port(
    verdict: Verdict,
    port: Reruns,
    reference: Settings,
    boxes_only: bool,
    causes: bool = True,
    original: Reruns | None = None,
    may_export: bool = False,
) -> Verdict:
    """With a fault that its noise hid, and with the causes.

    reference: the settings that the reference ran with. original: the reference itself, if it can be run again.
    may_export: whether to take the time to export it, for a look at its graph.
    """
    # These come first: what they do to the results, or on one runtime alone, would pass for another cause.
    if causes and (found := with_size_undone(verdict, port, reference, original, boxes_only)).causes:
        return found
    if causes or not verdict.faults:
        found = with_network_causes(verdict, port, original, boxes_only, may_export)
        if found.causes or found.clues:
            return found if causes else replace(found, causes=(), clues=())

    def explain(verdict: Verdict) -> Verdict:
        # Where the second runtime cannot run the file, it says nothing about it.
        with suppress(SamesightError):
            verdict = _with_second_runtime(Case(verdict, boxes_only), port.pipeline, port.paths)
        verdict = verdict if verdict.causes else with_slots(verdict, boxes_only)
        return verdict if verdict.causes else with_causes_by_running(verdict, port, reference, boxes_only)

    return _examined(
        verdict,
        explain if causes else None,
        partial(
            with_undone_fault, reruns=port, reference=reference, boxes_only=boxes_only, original=original
        ),
    )


def with_network_placed(verdict: Verdict, original: Reruns, port: Reruns) -> Verdict:
    """Two models with the same code around them can differ only in their networks."""
    is_open = verdict.status is Status.DIFFERENT and not any(cause.part for cause in verdict.causes)
    if not is_open or any(clue.endswith(COMES_NEAR) for clue in verdict.clues):
        return verdict
    # A file that says itself how it takes its pixels is wrong if it needs them otherwise.
    for trial in restoring(port.model.settings, original.model.settings):
        is_its_own = trial.aspect in _MAY_BE_BUILT_IN and port.model.named.isdisjoint(trial.keys)
        if part_of(trial.id) == "input" and not is_its_own:
            return verdict
    # With no result alike, another decoder may only be a wrong guess of ours.
    if original.pipeline.decoder != port.pipeline.decoder and not verdict.counts[Outcome.AGREES]:
        return verdict
    return replace(verdict, parts={"network": "From the same pixels, its outputs decode to other results."})


def needs_original(verdict: Verdict, port: Model, reference: Settings) -> bool:
    """Whether `examined_port` may miss a fault or its cause without the reference itself."""
    return (
        verdict.precision == "int8"
        or may_be_of_size(verdict, port.settings, reference)
        or may_hide_dropout(port.graph)
    )


def _examined(verdict: Verdict, explain: _Step | None, undo: _Step) -> Verdict:
    """The search for causes proves more than undoing does, but only where little noise is left."""
    if explain is None:
        return verdict if verdict.faults else replace(undo(verdict), causes=(), clues=())
    undone = None if verdict.faults else undo(verdict)
    verdict = verdict if undone is None else replace(undone, causes=())
    explained = explain(verdict) if verdict.status is Status.DIFFERENT else verdict
    if any(cause.complete for cause in explained.causes):
        return explained
    undone = undo(verdict) if undone is None else undone
    return (
        undone
        if undone.causes
        else replace(explained, clues=tuple(dict.fromkeys((*explained.clues, *undone.clues))))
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
    cause = Cause("runtime", text, agreement(verdict), agreement(other), True, flags, details, undone=other)
    return replace(verdict, causes=(cause,))
