"""What was seen, for differences that no known cause explains."""

from samesight.core.findings import Outcome
from samesight.core.fixes import Case, applied
from samesight.core.words import count_of, tally
from samesight.diagnosis.causes.proof import Proof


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
    return [*seen, *case.causes.clues(case, applied(proof.fixes, case.pairs))]
