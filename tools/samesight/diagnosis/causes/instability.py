"""The verdict when a side has given two answers to one input, as `diagnosis/stability.py` finds out."""

from dataclasses import replace

from samesight.core.findings import Cause
from samesight.core.fixes import agreement
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.core.verdict import Verdict

_ID = "unstable_runtime"
# Both stand in a result file, so `compare` finds them too.
_UNSTABLE = f"{_ID}: "
_RANDOM = "The model draws random numbers, as dropout does in training mode."
_ADVICE = (
    "Try another runner with --on, or another version of this one. A model that keeps state does the same."
)
_EVIDENCE = "The answers differ by more than summing in another order explains."


def marked_unstable(results: Results, key: ImageId, finding: str) -> Results:
    return replace(results, failures={**results.failures, key: f"{_UNSTABLE}{finding} {_ADVICE}"})


def marked_random(results: Results, finding: str) -> Results:
    return replace(results, notes=[*results.notes, f"{finding} {_RANDOM}"])


def withheld(verdict: Verdict) -> Verdict | None:
    """The verdict that blames no port, if a side is marked so. A port that is random by itself stays at fault."""
    sides = {"reference": verdict.reference, "candidate": verdict.candidate}
    found = {
        side: message.removeprefix(_UNSTABLE)
        for side, results in sides.items()
        for message in results.failures.values()
        if message.startswith(_UNSTABLE)
    }
    if not verdict.same and any(note.endswith(_RANDOM) for note in verdict.reference.notes):
        doubt = "The reference is random, so the port was not judged. Turn that off in the model."
        return verdict.decided(faults=(), doubts=[doubt], loss=None)
    if not found:
        return None
    share, details = agreement(verdict), {"sides": list(found), "evidence": _EVIDENCE}
    return verdict.decided(
        faults=(),
        doubts=[
            f"The results of the {' and the '.join(found)} cannot be trusted, so the port was not judged."
        ],
        loss=None,
        skipped={
            key: message for key, message in verdict.skipped.items() if not message.startswith(_UNSTABLE)
        },
        causes=[Cause(_ID, next(iter(found.values())), share, share, details=details)],
    )
