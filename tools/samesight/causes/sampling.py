"""A part of a large set, on which the search for causes can afford its dozens of verdicts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samesight.causes.mends import Case, Pair, is_alone, taken
from samesight.causes.twins import MOST_ROWS, ranked
from samesight.results.boxes import centres, sizes
from samesight.results.ids import ImageId
from samesight.results.types import Array, Detections
from samesight.verdict.types import Finding, Outcome
from samesight.verdict.words import count_of

_FEWEST_IMAGES, _MOST_IMAGES = 50, 200
# In detections. Those of an image are paired in quadratic time, and a mask that counts is decoded.
_BUDGET, _QUADRATIC_FROM, _COST_OF_A_MASK = 10_000, 200, 4
# A fault in a few images would be missed by chance alone.
_SHARE_OF_WORST = 1 / 8
_ROWS_OF_A_CROWD = 250
_IN_PLACE = 0.1


def sampled(case: Case) -> tuple[Case, list[str]]:
    """The case itself, if it is small. Else a part of it, with a note that says so."""
    findings = case.verdict.findings
    keys = _chosen(case)
    crowds = [key for key in keys if _rows(case.pairs[key]) > MOST_ROWS]
    if len(keys) == len(case.pairs) and not crowds:
        return case, []
    pairs = {key: case.pairs[key] for key in keys}
    pairs |= {key: _thinned(pairs[key], findings[key]) for key in crowds}
    verdict = case.judge(pairs)
    count, total = (sum(each.counts.values()) for each in (verdict, case.verdict))
    note = (
        f"Causes were sought in a sample: {count:,} of {count_of(total, verdict.unit)}"
        + ("" if verdict.unit == "image" else f", in {count_of(len(keys), 'image')}")
        + ". Their figures are of that."
    )
    return replace(case, verdict=verdict, whole=case), [note]


def _rows(pair: Pair) -> int:
    return max(map(len, pair)) if isinstance(pair[0], Detections) else 1


def _chosen(case: Case) -> list[ImageId]:
    """The worst images and others at random, in their order."""
    tallies = case.verdict.tallies
    keys = [key for key in case.pairs if tallies[key].total]
    rows = np.array([_rows(case.pairs[key]) for key in keys])
    masked = not case.boxes_only and any(getattr(case.pairs[key][1], "masks", None) for key in keys)
    masks = masked * sum(tallies[key].total for key in keys)
    cost = np.sum(rows * (1 + rows / _QUADRATIC_FROM)) + _COST_OF_A_MASK * masks
    count = int(np.clip(len(keys) * _BUDGET / max(cost, 1), _FEWEST_IMAGES, _MOST_IMAGES))
    if count >= len(keys):
        return list(case.pairs)
    worst = case.verdict.worst_first()[: int(_SHARE_OF_WORST * count)]
    others = (keys[index] for index in np.random.default_rng(0).permutation(len(keys)))
    chosen = set(list(dict.fromkeys([*worst, *others]))[:count])
    return [key for key in keys if key in chosen]


def _thinned(pair: Pair, findings: Sequence[Finding]) -> Pair:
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
