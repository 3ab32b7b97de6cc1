"""Faults that are confined to small or to large objects."""

from collections.abc import Iterator, Sequence

import numpy as np

from samesight.core.findings import Finding
from samesight.core.fixes import Pairs, Part, badness_of
from samesight.core.ids import ImageId
from samesight.core.statistics import chance
from samesight.core.verdict import Verdict
from samesight.tasks.detections.boxes import sizes
from samesight.tasks.detections.result import taken

_ACCIDENT = 0.02**2
# Small and large. The few largest boxes are the least steady under any fault.
_LEAST_OBJECTS = {1: 3, -1: 8}


def of_objects(pairs: Pairs, verdict: Verdict) -> Iterator[Part]:
    listed = [(key, finding) for key, findings in verdict.findings.items() for finding in findings]
    if len(listed) < 10:
        return
    boxes = (
        pairs[key][1].boxes[each.candidate] if each.reference is None else pairs[key][0].boxes[each.reference]
        for key, each in listed
    )
    sides = np.nan_to_num(np.abs(sizes(np.array(list(boxes)))))
    badness = np.array([badness_of(finding) for _, finding in listed])
    mean_side = np.sqrt(sides.prod(axis=1))
    tests = (
        ("small objects, up to about {:.3g} px across", mean_side, 1, badness >= 1),
        ("small objects, with a side of up to {:.3g} px", sides.min(axis=1), 1, badness >= 1),
        # Noise grows with the box, so only in small ones does a lesser error stand out.
        (
            "small objects, up to about {:.3g} px across",
            mean_side,
            1,
            badness > 4 * np.median(badness) + 1e-3,
        ),
        ("large objects, from about {:.3g} px across", mean_side, -1, badness >= 1),
    )
    for words, measure, sign, bad in tests:
        order = np.argsort(sign * measure)
        threshold = measure[order[np.cumsum(np.where(bad[order], 1, -1)).argmax()]]
        inside = sign * measure <= sign * threshold
        hits, elsewhere = int(np.sum(bad & inside)), (np.sum(bad & ~inside) + 1) / (np.sum(~inside) + 1)
        if (
            hits >= max(0.8 * inside.sum(), _LEAST_OBJECTS[sign])
            and elsewhere < 0.2
            and chance(hits, int(inside.sum()), elsewhere) < _ACCIDENT
        ):
            chosen = [each for each, within in zip(listed, inside, strict=True) if within]
            yield Part(
                "object_size", words.format(threshold), *_split(pairs, chosen), {"side": float(threshold)}
            )


def _split(pairs: Pairs, chosen: Sequence[tuple[ImageId, Finding]]) -> tuple[Pairs, Pairs]:
    within = {key: [np.zeros(len(found), bool) for found in pair] for key, pair in pairs.items()}
    for key, finding in chosen:
        for rows, row in zip(within[key], (finding.reference, finding.candidate), strict=True):
            if row is not None:
                rows[row] = True
    inside, outside = (
        {
            key: (taken(a, within[key][0] == side), taken(b, within[key][1] == side))
            for key, (a, b) in pairs.items()
        }
        for side in (True, False)
    )
    return inside, outside
