"""The rules that classes, maps and tensors share, where each finding has one error for a whole output."""

import numpy as np

from samesight.base.arrays import Floats
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.statistics import allowance, too_many
from samesight.core.words import count_of, tally

# With no threshold or NMS to amplify it, rounding leaves only slight outliers.
_SLIGHT = 2
# A quantiser clips, and so hits a few images far harder than the rest.
_CLIPPED_RATE, _CLIPPED = 0.05, 6


def weigh_whole(
    unit: str, findings: dict[ImageId, list[Finding]], weights: Floats, what: str | None, noisy: bool = False
) -> Weighing:
    """A finding's error "tolerances" is its size, if it has one. weights: each image's share of its scene.

    what: the name of those errors, if most must be well within their tolerance.
    """
    weighing = Weighing(unit, findings)
    listed = [finding for found in findings.values() for finding in found]
    weights = np.repeat(weights, [len(found) for found in findings.values()])
    errors = np.array([finding.errors.get("tolerances", np.nan) for finding in listed])
    differs = np.array([finding.outcome is Outcome.DIFFERS for finding in listed], bool)
    known = ~np.isnan(errors)
    typical = float(np.median(errors[known])) if known.any() else 0.0
    rate = _CLIPPED_RATE if noisy else limits.LOSS_RATE * min(typical / limits.USUAL, 1)
    weighing.measures = {"median_error": typical, "excusable": allowance(len(listed), rate)}
    slight = (errors > 1) & (errors < (_CLIPPED if noisy else _SLIGHT))
    # Near-copies of one outlier are one outlier.
    most = max(limits.MOST_EXCUSED * weights.sum(), noisy)
    if (differs & ~slight).any() or too_many(differs, weights, rate) or weights[differs].sum() > most + 1e-9:
        differing = [finding.difference for finding in listed if finding.outcome is Outcome.DIFFERS]
        weighing.faults.append(
            f"{len(differing):,} of {count_of(len(listed), unit)} differ beyond the noise ({tally(differing)})."
        )
    elif differs.any():
        weighing.excuses.append(f"Excused: {count_of(int(differs.sum()), 'slight outlier')}.")
    unusual = errors[known] > limits.USUAL
    if what and too_many(unusual, weights[known], limits.UNUSUAL_RATE * (1 + noisy)):
        weighing.faults.append(
            f"In {unusual.sum():,} of {count_of(len(unusual), unit)}, the {what} changed by more than rounding "
            "usually does."
        )
    return weighing
