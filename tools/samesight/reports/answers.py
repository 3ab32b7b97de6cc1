"""What the page's first screen and the Markdown say: ship or not, what is lost, where, and what to change."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from samesight.core.findings import Cause, Status
from samesight.core.loss import Loss
from samesight.core.summary import (
    PLACES,
    accuracy_rows,
    accuracy_title,
    basis,
    cause_advice,
    cause_flags,
    evidence_of,
    headline,
    layer_lines,
    loss_lines,
    part_lines,
    percent,
    place_of,
    ranking_advice,
    sensitivity,
)
from samesight.core.trail import ONLY_QUANTISATION
from samesight.core.verdict import Verdict
from samesight.core.words import printable
from samesight.reports import remedies
from samesight.sides.programs.base import RUNNER

_DECISIONS = {
    Status.SAME: "Same: fit to ship",
    Status.DIFFERENT: "Different: do not ship",
    Status.UNKNOWN: "Could not tell: do not ship yet",
}
_CHECK_AGAIN = "Then check again, since that may hide another fault."
_NO_CAUSE = "No cause was shown. Start from the worst differences."
_LONGEST_NAME, _LONGEST_SENTENCE, _MOST_LINES = 300, 1200, 200


def clipped(text: str, longest: int = _LONGEST_NAME) -> str:
    """Users' text at a length that fits, with no character that could hide or reorder what follows it."""
    return printable(text if len(text) <= longest else text[:longest] + "…")


def sentences(lines: Iterable[str]) -> list[str]:
    return [clipped(line.strip(), _LONGEST_SENTENCE) for line in islice(lines, _MOST_LINES)]


def answers(verdict: Verdict) -> dict[str, Any]:
    parts = _faulty_parts(verdict)
    layers = sentences(layer_lines(verdict.trail)) if verdict.trail else []
    starts = 2 if verdict.trail and verdict.trail.subgraph else 0
    notes = [*sentences(dict.fromkeys(verdict.notes)), sensitivity(verdict)]
    # Without a fault to mend, what was assumed and what could be hidden are the first things to read.
    caveats = [] if verdict.status is Status.DIFFERENT else notes
    skipped = (f"Not compared: {message}" for message in verdict.skipped.values())
    return {
        "verdict": verdict.status,
        "decision": _DECISIONS[verdict.status],
        "headline": headline(verdict),
        "loss": verdict.loss and _loss(verdict.loss),
        "basis": basis(verdict),
        "parts": parts,
        "where": _where(verdict, parts),
        "places": sentences(part_lines(verdict)) + layers[:starts],
        "causes": [_cause(cause, len(verdict.causes) == 1) for cause in verdict.causes],
        "next": sentences(_next_steps(verdict)),
        "caveats": caveats,
        "evidence": [*sentences(verdict.reasons), *sentences(skipped), *layers[starts:]],
        "notes": [] if caveats else notes,
        "accuracy": verdict.accuracy
        and {
            "title": clipped(accuracy_title(verdict.accuracy)),
            "rows": accuracy_rows(verdict.accuracy),
            "notes": sentences(verdict.accuracy.notes),
        },
        "sides": {side: clipped(getattr(verdict, side).name) for side in ("reference", "candidate")},
        "speedup": verdict.speedup,
    }


def _loss(loss: Loss) -> dict[str, Any]:
    deciding = loss.estimate if loss.measured is None else loss.measured
    return {
        **{key: getattr(loss, key) for key in ("estimate", "low", "high", "budget", "measured")},
        "metric": clipped(loss.metric),
        "figure": f"{percent(deciding)}%",
        "lines": sentences(loss_lines(loss)),
    }


def _faulty_parts(verdict: Verdict) -> list[str]:
    parts = {*verdict.parts, *(cause.part for cause in verdict.causes)}
    has_a_layer = verdict.trail and verdict.trail.subgraph
    if verdict.status is Status.DIFFERENT and (has_a_layer or _is_from_quantising(verdict)):
        parts.add("network")
    return [part for part in PLACES if part in parts]


def _is_from_quantising(verdict: Verdict) -> bool:
    is_ranked = bool(verdict.trail and verdict.trail.ranking)
    return is_ranked or any(clue.startswith(ONLY_QUANTISATION) for clue in verdict.clues)


def _where(verdict: Verdict, parts: list[str]) -> str:
    if parts:
        return "The " + " and the ".join(
            place_of(part, verdict.causes, verdict.may_be_exported) for part in parts
        )
    if verdict.faults or verdict.status is Status.UNKNOWN:
        return "Not known"
    return "No fault was found"


def _cause(cause: Cause, is_alone: bool) -> dict[str, Any]:
    text, evidence = sentences([cause.text, evidence_of(cause)])
    fixes = [
        (*remedies.code(cause, is_alone and cause.complete), "python"),
        (f"{cause_advice(cause)} to samesight's command", printable(cause_flags(cause)), "sh"),
    ]
    return {
        "id": clipped(cause.id),
        "text": text,
        "evidence": evidence,
        "page": cause.page,
        "remedy": remedies.remedy(cause),
        "fixes": [fix for fix in fixes if fix[1]],
    }


def _next_steps(verdict: Verdict) -> list[str]:
    """What to do beyond mending the causes."""
    if verdict.status is Status.SAME:
        return ["These images call for no change. Before you ship it, read what that rests on:"]
    if verdict.status is Status.UNKNOWN:
        return list(verdict.reasons[:2])
    if any(cause.complete for cause in verdict.causes):
        return list(verdict.clues)
    if verdict.trail and verdict.trail.ranking:
        return [*verdict.clues, f"With the costliest layers in float {ranking_advice(verdict.trail.ranking)}"]
    if not verdict.faults or _is_from_quantising(verdict):
        return [*verdict.clues, "Keep the most sensitive layers in float: `samesight repair` finds them."]
    if verdict.trail and verdict.trail.subgraph:
        return [
            *verdict.clues,
            "Look at the layer where it starts. `--save FOLDER` writes it, with a test that fails on it.",
        ]
    runners = {verdict.reference.runner, verdict.candidate.runner}
    if verdict.trail or runners & {None, RUNNER}:
        return list(verdict.clues) or [_CHECK_AGAIN if verdict.causes else _NO_CAUSE]
    return [
        *verdict.clues,
        "If both sides are models, `samesight explain` finds the first layer that differs.",
    ]
