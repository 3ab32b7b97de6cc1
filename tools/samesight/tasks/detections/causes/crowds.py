"""Thinning an image that has too many detections to search for causes in."""

from collections.abc import Sequence

import numpy as np

from samesight.base.arrays import Array
from samesight.core.findings import Finding, Outcome
from samesight.core.fixes import Pair, is_alone
from samesight.tasks.detections.boxes import centres, sizes
from samesight.tasks.detections.causes.matches import ranked
from samesight.tasks.detections.result import taken

_ROWS_OF_A_CROWD = 250
_IN_PLACE = 0.1


def thinned(pair: Pair, findings: Sequence[Finding]) -> Pair:
    """The same few objects of a crowd on both sides: by place where the boxes are in place, and else by score."""
    paired = [finding for finding in findings if not is_alone(finding)]
    partners = np.array([(each.reference, each.candidate) for each in paired], np.int64).reshape(-1, 2).T
    errors = np.array([finding.errors["box"] for finding in paired])
    in_place = errors <= _IN_PLACE * sizes(pair[0].boxes[partners[0]]).mean(axis=1)
    alone = sum(finding.candidate is None for finding in findings)
    if 2 * in_place.sum() <= len(paired) + min(alone, len(findings) - len(paired) - alone):
        return taken(pair[0], ranked(pair[0])[:_ROWS_OF_A_CROWD]), taken(
            pair[1], ranked(pair[1])[:_ROWS_OF_A_CROWD]
        )
    inside = _around(pair, next((each for each in findings if each.outcome is Outcome.DIFFERS), findings[0]))
    inside[1][partners[1]] = inside[0][partners[0]]
    return taken(pair[0], inside[0]), taken(pair[1], inside[1])


def _around(pair: Pair, finding: Finding) -> list[Array]:
    """Which rows of each side lie nearest to this one."""
    side, row = (1, finding.candidate) if finding.reference is None else (0, finding.reference)
    with np.errstate(all="ignore"):
        middle = np.nan_to_num(centres(pair[side].boxes[row]))
        distances = [np.abs(centres(found.boxes) - middle).max(axis=1) for found in pair]
    reach = np.sort(max(distances, key=len))[_ROWS_OF_A_CROWD]
    return [~(distance > reach) for distance in distances]
