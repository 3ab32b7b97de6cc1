"""A check that could not run must not pass for one that found nothing."""

from collections.abc import Callable
from dataclasses import replace

from samesight.base.errors import collecting_gaps
from samesight.core.findings import Status
from samesight.core.verdict import Verdict


def with_gaps(examine: Callable[[Verdict], Verdict], verdict: Verdict) -> Verdict:
    """What `examine` gives. If it left something out, "same" is withheld, and "different" says so."""
    with collecting_gaps() as gaps:
        verdict = examine(verdict)
    unsaid = [gap for gap in gaps if not any(gap in note for note in verdict.notes)]
    if not unsaid or any(cause.complete for cause in verdict.causes):
        return verdict
    if verdict.status is Status.DIFFERENT:
        return replace(verdict, notes=[*verdict.notes, *(f"Some causes were not tried: {x}" for x in unsaid)])
    return verdict.decided(
        doubts=[*verdict.doubts, *(f"A check for a fault did not run: {x}" for x in unsaid)]
    )
