"""A part of a large set, on which the search for causes can afford its dozens of verdicts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from samesight.core.fixes import Case
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.causes.proof import case_of, judged

_FEWEST_IMAGES, _MOST_IMAGES = 50, 200
# In the unit of `Causes.cost`.
_BUDGET = 10_000
# A fault in a few images would be missed by chance alone.
_SHARE_OF_WORST = 1 / 8


def sampled(case: Case) -> tuple[Case, list[str]]:
    """The case itself, if it is small. Else a part of it, with a note that says so."""
    findings = case.verdict.findings
    keys = _chosen(case)
    crowds = {key: few for key in keys if (few := case.causes.thinned(case.pairs[key], findings, key))}
    if len(keys) == len(case.pairs) and not crowds:
        return case_of(case.verdict, case.boxes_only), []
    pairs = {key: case.pairs[key] for key in keys} | crowds
    verdict = judged(case, pairs)
    count, total = (sum(each.counts.values()) for each in (verdict, case.verdict))
    note = (
        f"Causes were sought in a sample: {count:,} of {count_of(total, verdict.unit)}"
        + ("" if verdict.unit == "image" else f", in {count_of(len(keys), 'image')}")
        + ". Their figures are of that."
    )
    return replace(case, verdict=verdict, whole=case), [note]


def worst_and_others(verdict: Verdict, keys: Sequence[ImageId], count: int) -> list[ImageId]:
    """The worst images and others at random, in their order."""
    worst = verdict.worst_first()[: math.ceil(_SHARE_OF_WORST * count)]
    others = (keys[index] for index in np.random.default_rng(0).permutation(len(keys)))
    chosen = set(list(dict.fromkeys([*worst, *others]))[:count])
    return [key for key in keys if key in chosen]


def _chosen(case: Case) -> list[ImageId]:
    tallies = case.verdict.tallies
    keys = [key for key in case.pairs if tallies[key].total]
    cost = case.causes.cost(case, keys)
    count = int(np.clip(len(keys) * _BUDGET / max(cost, 1), _FEWEST_IMAGES, _MOST_IMAGES))
    return list(case.pairs) if count >= len(keys) else worst_and_others(case.verdict, keys, count)
