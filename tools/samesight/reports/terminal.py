"""The short summary that leads with the verdict."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from samesight.reports import accuracy, causes, layers
from samesight.results.types import Results
from samesight.verdict.types import Outcome, Status, Verdict
from samesight.verdict.words import count_of

_MOST_LINES = 5
# What moves the cursor, reverses the line or is illegal in XML. Joiners and wide spaces are part of names.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Users' labels and file names with their control characters spelled out, for terminals and for XML."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def basis(verdict: Verdict) -> str:
    """What the verdict rests on."""
    counts = verdict.counts
    scope = count_of(sum(counts.values()), verdict.unit)
    if verdict.unit != "image":
        scope += f" in {count_of(len(verdict.findings), 'image')}"
    if verdict.reference.kind in ("classes", "segmentation"):
        scope += " classified" if verdict.reference.kind == "classes" else " segmented"
    agree, borderline, differ = (f"{counts[outcome]:,}" for outcome in Outcome)
    return f"{scope}: {agree} agree, {borderline} borderline, {differ} differ"


def sensitivity(verdict: Verdict) -> str:
    """Which tolerances applied and, for detections, how large a fault they could hide."""
    text = f"Tolerances for {verdict.precision}."
    if verdict.same and "detectable_shift" in verdict.measures:
        text += f" They could hide a common shift under {verdict.measures['detectable_shift']:.2g} px"
        losses = int(verdict.measures["excusable_losses"])
        text += f", or {count_of(losses, 'lost detection')}." if losses else "."
    return text


def summary(verdict: Verdict) -> str:
    lines = [f"{verdict.status.upper()}  {basis(verdict)}", *(f"  {line}" for line in _details(verdict))]
    return "\n".join(map(printable, lines))


def _details(verdict: Verdict) -> Iterator[str]:
    yield from _capped(list(verdict.reasons))
    yield from _capped([f"Not compared: {message}" for message in verdict.skipped.values()])
    if verdict.status is not Status.SAME:
        examples = (
            f"- {key}: {finding.text}"
            for key in verdict.worst_first()
            for finding in islice((f for f in verdict.findings[key] if f.outcome is Outcome.DIFFERS), 1)
        )
        yield from islice(examples, 3)
    yield from causes.lines(verdict)
    yield from layers.lines(verdict.trail) if verdict.trail else ()
    if verdict.accuracy:
        yield f"{accuracy.title(verdict.accuracy)}:"
        yield from (f"  {line}" for line in table(accuracy.rows(verdict.accuracy)).split("\n"))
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
