"""The verdict on a function whose results are right only until its next call."""

from dataclasses import replace

from samesight.core.findings import Cause
from samesight.core.fixes import agreement
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.sides.programs.overwriting import OVERWRITTEN

_EVIDENCE = "Each result was judged as it was when the function returned."


def as_returned(results: Results) -> Results:
    """Without the doubt, since these are copies."""
    return replace(results, doubts=tuple(doubt for doubt in results.doubts if doubt != OVERWRITTEN))


def with_overwriting(verdict: Verdict, reference: Results, candidate: Results, causes: bool) -> Verdict:
    """verdict: on the two sides `as_returned`."""
    if OVERWRITTEN in reference.doubts:
        verdict = replace(verdict, notes=[*verdict.notes, f"{reference.name}: {OVERWRITTEN}"])
    if OVERWRITTEN not in candidate.doubts:
        return verdict
    share = agreement(verdict)
    cause = Cause("output_overwritten", OVERWRITTEN, share, share, details={"evidence": _EVIDENCE})
    if verdict.causes:
        cause = replace(cause, complete=verdict.causes[0].complete, rest=verdict.causes[0].rest)
    elif not verdict.faults:
        cause = replace(cause, complete=True, rest=(verdict.reference, verdict.candidate))
    fault = "A caller that keeps the results finds other images' in them." if causes else OVERWRITTEN
    return verdict.decided(faults=[*verdict.faults, fault], causes=(*verdict.causes, cause) if causes else ())
