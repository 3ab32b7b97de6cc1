"""The short summary that leads with the verdict."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from samesight.core.accuracy import Accuracy, Figures
from samesight.core.findings import Cause, Outcome, Status
from samesight.core.loss import Loss
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.core.tolerances import QUIET
from samesight.core.trail import UNNAMED, Layer, Ranking, Trail
from samesight.core.words import count_of, duration, printable, table

if TYPE_CHECKING:
    from samesight.core.verdict import Verdict

_MOST_LINES = 5
_MOST_PROBLEMS = 4
_MOST_GROUPS = 2
_NOTABLE_PART, _WORTH_ADVISING = 20, 0.8
_LEFT_OUT = ("image_subset", "object_size")
PLACES = {"input": "input code", "network": "network", "output": "output code"}
_COLUMNS = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "small": "small",
    "medium": "medium",
    "large": "large",
}


def basis(verdict: "Verdict") -> str:
    """What the verdict rests on."""
    counts = verdict.counts
    scope = count_of(sum(counts.values()), verdict.unit)
    if verdict.unit != "image":
        scope += f" in {count_of(len(verdict.findings), 'image')}"
    if verb := task_of(verdict.reference.kind).verb:
        scope += f" {verb}"
    agree, borderline, differ = (f"{counts[outcome]:,}" for outcome in Outcome)
    return f"{scope}: {agree} agree, {borderline} borderline, {differ} differ"


def sensitivity(verdict: "Verdict") -> str:
    """Where the noise came from and, for detections, how large a fault it could hide."""
    noise = verdict.noise
    if noise.measured:
        text = f"The noise of {noise.precision} was measured on this model."
    elif noise.open_ended and verdict.loss:
        text = "The rounding noise was estimated from the results."
        if noise.precision != "int8" and verdict.measures.get("noise", 0) > QUIET and not verdict.faults:
            text += " It is large enough for int8. If the port is not quantised, give --precision."
    else:
        text = f"Tolerances for {noise.precision}."
    if verdict.same and "detectable_shift" in verdict.measures:
        text += f" That could hide a common shift under {verdict.measures['detectable_shift']:.2g} px"
        losses = int(verdict.measures["excusable_losses"])
        text += f", or {count_of(losses, 'confident detection')} lost." if losses else "."
    return text


def headline(verdict: "Verdict") -> str:
    """The verdict in plain words."""
    if verdict.faults:
        return "The port has a fault: it differs from the reference in a way that rounding does not."
    return {
        Status.SAME: "The port sees what the reference sees, apart from rounding.",
        Status.DIFFERENT: "No fault was found, but the port loses too much accuracy.",
        Status.UNKNOWN: "These images do not show whether the port is sound.",
    }[verdict.status]


def loss_lines(loss: Loss | None) -> Iterator[str]:
    if loss is None:
        return
    estimate = f"about {percent(loss.estimate)}% (likely {percent(loss.low)} to {percent(loss.high)}%)"
    if loss.measured is None:
        yield f"It loses {estimate} of the reference's {loss.metric}. The budget is {loss.budget:g}%."
    else:
        yield (
            f"By the labels it loses {percent(loss.measured)}% of the reference's {loss.metric}, "
            f"and without them {estimate}. The budget is {loss.budget:g}%."
        )
    groups = (*islice(loss.by_size.items(), _MOST_GROUPS), *islice(loss.by_class.items(), _MOST_GROUPS))
    if worst := [
        f"{name} {percent(own.estimate)}%" for name, own in groups if own.low > max(loss.estimate, 1)
    ]:
        yield f"It loses most in {', '.join(worst)}."


def percent(value: float) -> str:
    return f"{round(value, 1) + 0:g}" if abs(value) < 10 else f"{value:.0f}"


def summary(verdict: "Verdict") -> str:
    lines = [f"{verdict.status.upper()}  {headline(verdict)}", *(f"  {line}" for line in _details(verdict))]
    return "\n".join(map(printable, lines))


def _details(verdict: "Verdict") -> Iterator[str]:
    yield from loss_lines(verdict.loss)
    if verdict.faults and verdict.loss and verdict.loss.high < 1:
        yield f"Not every fault costs {verdict.loss.metric}."
    yield from cause_lines(verdict)
    yield basis(verdict)
    yield from _capped(list(verdict.reasons))
    yield from _capped([f"Not compared: {message}" for message in verdict.skipped.values()])
    if verdict.status is not Status.SAME:
        examples = (
            f"- {key}: {finding.text}"
            for key in verdict.worst_first()
            if verdict.tallies[key].differ
            for finding in islice((f for f in verdict.findings[key] if f.outcome is Outcome.DIFFERS), 1)
        )
        yield from islice(examples, 3)
    yield from verdict.clues
    yield from layer_lines(verdict.trail) if verdict.trail else ()
    if verdict.accuracy:
        yield f"{accuracy_title(verdict.accuracy)}:"
        yield from (f"  {line}" for line in table(accuracy_rows(verdict.accuracy)).split("\n"))
        yield from (f"  {note}" for note in verdict.accuracy.notes)
    yield from dict.fromkeys(verdict.notes)
    yield sensitivity(verdict)
    yield f"reference  {_side(verdict.reference)}"
    yield f"candidate  {_side(verdict.candidate)}" + (
        f", {verdict.speedup:.1f}x as fast" if verdict.speedup else ""
    )


def _capped(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_LINES
    return (
        lines
        if hidden < 2
        else [*lines[:_MOST_LINES], f"({hidden:,} more are in the --json and --html reports.)"]
    )


def _side(results: Results) -> str:
    if results.timing is None:
        return results.name
    return f"{results.name} ({results.device}), {duration(1 / results.timing.images_per_s)} an image"


def accuracy_title(accuracy: Accuracy) -> str:
    return (
        f"COCO AP on {count_of(accuracy.images, 'image')} of {accuracy.annotations} "
        f"(images by {accuracy.images_by}; classes by {accuracy.classes_by})"
    )


def accuracy_rows(accuracy: Accuracy) -> list[list[str]]:
    """The heading, and then the figures in percent, as papers give them."""
    return [["", *_COLUMNS.values(), "scores from"], *_accuracy_rows(accuracy)]


def _accuracy_rows(accuracy: Accuracy) -> Iterator[list[str]]:
    for kind in ("boxes", "masks"):
        for name, side in (("reference", accuracy.reference), ("candidate", accuracy.candidate)):
            figures: Figures | None = getattr(side, kind)
            if figures:
                cells = ["-" if (value := figures[key]) is None else f"{100 * value:.1f}" for key in _COLUMNS]
                yield [
                    f"{name} {kind}",
                    *cells,
                    "-" if side.lowest_score is None else f"{side.lowest_score:.3g}",
                ]


def place_of(part: str, causes: Iterable[Cause], may_be_exported: bool = False) -> str:
    """Results alone cannot tell the output code from decoding that was exported with the network."""
    is_open = may_be_exported or any(each.part == part and not each.network_is_sound for each in causes)
    return PLACES[part] + " or the export's last layers" * (part == "output" and is_open)


def cause_evidence(cause: Cause) -> str:
    place = f"The fault is in the {place_of(cause.part, [cause])}. " if cause.part else ""
    return place + evidence_of(cause)


def evidence_of(cause: Cause) -> str:
    if "evidence" in cause.details:
        return str(cause.details["evidence"])
    way = "Without them" if cause.id in _LEFT_OUT else "With that allowed for"
    ending = ", and no fault is left" if cause.complete else ""
    if "difference_left" in cause.details:
        return f"{way}, the difference falls by {1 - cause.details['difference_left']:.0%}{ending}."
    if cause.complete and cause.after <= cause.before:
        return f"{way}, no fault is left."
    return f"{way}, agreement goes from {cause.before:.0%} to {cause.after:.0%}{ending}."


def cause_advice(cause: Cause) -> str:
    return "If the program is right, add" if cause.imitates else "Add"


def cause_flags(cause: Cause) -> str:
    return shlex.join(cause.flags)


def cause_lines(verdict: "Verdict") -> Iterator[str]:
    for cause in verdict.causes:
        yield f"Cause ({cause.id}): {cause.text}"
        yield f"  {cause_evidence(cause)}"
        if cause.flags:
            yield f"  {cause_advice(cause)}: {cause_flags(cause)}"
    if pages := dict.fromkeys(cause.page for cause in verdict.causes if cause.page):
        yield f"How to fix it: {', '.join(pages)}"
    yield from part_lines(verdict)


def part_lines(verdict: "Verdict") -> Iterator[str]:
    opening = "Another fault" if any(cause.part for cause in verdict.causes) else "The fault"
    for part, evidence in verdict.parts.items():
        yield f"{opening} is in the {place_of(part, (), verdict.may_be_exported)}. {evidence}"


def layer_lines(trail: Trail) -> Iterator[str]:
    if trail.subgraph and trail.first and trail.departure:
        last = trail.layers[trail.subgraph[-1]]
        what = _named(trail.first)
        if len(trail.subgraph) > 1:
            what = f"the {len(trail.subgraph)} layers from {what} to {_named(last)}"
        seen = trail.departure.detail or (
            f"is off by {trail.departure.error:.2%}, where rounding explains {trail.tolerance:.2%}"
        )
        stage = f"in the stage {trail.first.stage}, " * (trail.first.stage != UNNAMED)
        yield f"It starts {stage}at {what}."
        yield f"  From the reference's input, that output {seen}."
        if trail.hidden:
            yield "  Layer by layer it does not show: exposing tensors undoes a fusion, or the error adds up."
    elif trail.subgraph:
        yield f"{trail.layers[trail.subgraph[0]].unpaired} So no layer is named."
    elif trail.layers and not trail.ranking:
        yield from _largest_errors(trail)
    yield from _ranking_lines(trail.ranking) if trail.ranking else ()
    others = [pair for pair in trail.problems if pair[0] is not trail.first and not pair[0].unpaired]
    yield from (f"  {_named(layer)} {found.detail}." for layer, found in others[:_MOST_PROBLEMS])
    if len(others) > _MOST_PROBLEMS:
        yield f"  {len(others) - _MOST_PROBLEMS:,} more such layers are in the JSON report."
    yield from trail.notes


def _largest_errors(trail: Trail) -> Iterator[str]:
    yield f"No single layer of {len(trail.layers):,} was shown to be at fault, on the image {trail.image}."
    measured = zip(trail.layers, trail.measures, strict=True)
    errors = [(found.error, layer) for layer, found in measured if found.error > 0 and not layer.unpaired]
    largest = sorted(errors, key=lambda pair: -pair[0])[:_MOST_PROBLEMS]
    if largest and largest[0][0] > trail.tolerance / _NOTABLE_PART:
        yield f"  The largest errors of their own: {', '.join(f'{_named(x)} {error:.2%}' for error, x in largest)}."
    else:
        yield "  Their own errors are slight. Look at the input, and at how the outputs are read."


def _ranking_lines(ranking: Ranking) -> Iterator[str]:
    yield (
        f"Quantisation makes the difference. Of {ranking.layers:,} layers these cost most, "
        f"each with all others in float, on {count_of(ranking.images, 'image')}:"
    )
    for cost in ranking.costs:
        what = f"{cost.names[0]} ({cost.kinds[0]})"
        if cost.names[1:]:
            what = f"the {len(cost.names)} layers from {what} to {cost.names[-1]} ({cost.kinds[-1]})"
        loses = "" if cost.loss is None else f" loses {percent(max(cost.loss, 0))}%, and"
        yield f"  {what}{loses} moves the results {cost.share:.0%} as far as all do."
    yield f"  With these in float {ranking_advice(ranking)}"


def ranking_advice(ranking: Ranking) -> str:
    """Words that follow "With these in float"."""
    if ranking.difference_left >= _WORTH_ADVISING:
        return "little is gained: the loss is spread over many layers. Try `samesight repair`."
    before, after = ranking.losses
    is_known = before is not None and after is not None
    loss = f", and the loss goes from {before:.0f}% to {max(after or 0, 0):.0f}%" if is_known else ""
    return f"the difference falls by {1 - ranking.difference_left:.0%}{loss}. {ranking.advice}"


def _named(layer: Layer) -> str:
    return f"{layer.name} ({layer.kind})"
