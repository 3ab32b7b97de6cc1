"""What was seen, for differences that no known cause explains."""

import numpy as np

from samesight.causes.mends import Case, applied
from samesight.causes.proof import Proof
from samesight.causes.twins import Twins, upright
from samesight.results.types import Detections
from samesight.verdict.types import Outcome
from samesight.verdict.words import count_of, tally


def clues(case: Case, proof: Proof) -> list[str]:
    findings = proof.verdict.findings
    differing = {
        key: [finding.difference for finding in own if finding.outcome is Outcome.DIFFERS]
        for key, own in findings.items()
    }
    opening = "No known cause for the rest." if proof.causes else "No known cause."
    if count := sum(map(bool, differing.values())):
        listed = tally(difference for own in differing.values() for difference in own)
        seen = [f"{opening} Seen in {count:,} of {count_of(len(findings), 'image')}: {listed}."]
    else:
        seen = [f"{opening} No {proof.verdict.unit} differs by itself."]
    if any("not_finite" in own for own in differing.values()):
        seen.append("Values that are not finite usually come from an overflow in a narrow precision.")
    if case.verdict.reference.kind == Detections.kind and len(
        twins := Twins(applied(proof.mends, case.pairs))
    ):
        counted = twins.scores.max(axis=0) >= case.verdict.min_score
        if counted.any():
            move = np.median(np.abs(np.subtract(*twins.column(upright)[:, counted])).max(axis=1))
            change = np.median(np.abs(np.subtract(*twins.scores[:, counted])))
            alike = np.mean(np.equal(*twins.classes[:, counted]))
            seen.append(
                f"Where both sides have a box ({counted.sum():,}), {alike:.0%} have the same class; "
                f"the median box is off by {move:.2g} px, and the median score by {change:.2g}."
            )
    return seen
