"""Judging what remains when a known and intended difference is taken out."""

from collections.abc import Callable, Collection
from dataclasses import replace

from samesight.core.results import Results
from samesight.core.verdict import Verdict


def with_accepted(
    verdict: Verdict, accept: Collection[str], weigh: Callable[[Results, Results], Verdict]
) -> Verdict:
    """verdict: with its causes. It changes only if they are all accepted, and together leave no fault."""
    accept = [accept] if isinstance(accept, str) else accept
    found = {cause.id for cause in verdict.causes}
    notes = [
        f"--accept {name} changed nothing, since that cause was not found."
        for name in accept
        if name not in found
    ]
    accepted = [cause for cause in verdict.causes if cause.id in accept]
    others = [cause for cause in verdict.causes if cause.id not in accept]
    if not accepted:
        return replace(verdict, notes=[*notes, *verdict.notes])
    notes += [f"Accepted ({cause.id}): {cause.text}" for cause in accepted]
    if others or not all(cause.complete for cause in accepted):
        notes.append("Another difference remains. The figures still include the accepted one.")
        return replace(verdict, causes=tuple(others), notes=[*notes, *verdict.notes])
    if accepted[0].rest is None or len(accepted[0].rest[0].by_image) < len(verdict.findings):
        note = f"--accept {accepted[0].id} changed nothing, since that cause was not undone in every image."
        return replace(verdict, notes=[note, *verdict.notes])
    rest = weigh(*map(_updated, (verdict.reference, verdict.candidate), accepted[0].rest))
    return replace(rest, notes=[*notes, *rest.notes], speedup=verdict.speedup)


def _updated(side: Results, changed: Results) -> Results:
    """The images that failed or that one side lacks still count. Raw outputs are from before the change."""
    images = {key: replace(info, outputs=None) for key, info in side.images.items()}
    return replace(side, by_image={**side.by_image, **changed.by_image}, images=images)
