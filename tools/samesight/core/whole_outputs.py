"""The rules that classes, maps and tensors share, where each finding has one error for a whole output."""

import numpy as np

from samesight.base.arrays import Floats
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.statistics import allowance
from samesight.core.words import count_of, tally


def weigh_whole(
    unit: str, findings: dict[ImageId, list[Finding]], errors: Floats, what: str | None
) -> Weighing:
    """errors: those that could be measured, in tolerances. `what` names them, if most must be well within."""
    weighing = Weighing(unit, findings)
    listed = [finding for found in findings.values() for finding in found]
    differing = [finding.difference for finding in listed if finding.outcome is Outcome.DIFFERS]
    typical = float(np.median(errors)) if len(errors) else 0.0
    # With no threshold or NMS to amplify it, rounding leaves only slight outliers, and only in a noisy port.
    slight = int(np.sum((errors > 1) & (errors < 2)))
    excusable = allowance(len(listed), limits.LOSS_RATE * min(typical / limits.USUAL, 1))
    weighing.measures = {"median_error": typical, "excusable": excusable}
    if len(differing) > min(slight, excusable, limits.MOST_EXCUSED * len(listed)):
        weighing.faults.append(
            f"{len(differing):,} of {count_of(len(listed), unit)} differ ({tally(differing)})."
        )
    elif differing:
        weighing.notes.append(f"Excused: {count_of(len(differing), 'slight outlier')}.")
    unusual = np.count_nonzero(errors > limits.USUAL)
    if what and unusual > allowance(len(errors), limits.UNUSUAL_RATE):
        weighing.faults.append(
            f"In {unusual:,} of {count_of(len(errors), unit)}, the {what} changed by more than rounding usually does."
        )
    return weighing
