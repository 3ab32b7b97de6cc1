"""Parts of a set to which a fault may be confined: some of its images, or its small or large objects."""

from collections.abc import Iterator, Mapping, Sequence
from math import comb
from typing import Any, NamedTuple

import numpy as np

from samesight.causes.mends import Case, Pairs, is_alone, taken
from samesight.causes.twins import Twins, ranked, upright
from samesight.results.boxes import bounds, sizes
from samesight.results.ids import ImageId
from samesight.results.types import Array, Detections, Floats
from samesight.verdict.statistics import chance
from samesight.verdict.types import Finding, Outcome, Verdict

_ACCIDENT = 0.02
_CONTRAST = 3
_BATCHES = (2, 3, 4, 5, 6, 8, 10, 16, 32)
_MOST_TRIED = 2
_MOST_NAMED = 5
_MOST_CUTS = 50
# Small and large. The few largest boxes are the least steady under any fault.
_LEAST_OBJECTS = {1: 3, -1: 8}
# An error of this many pixels is as bad as a detection that differs.
_BAD_PIXELS = 10


class Part(NamedTuple):
    id: str
    words: str
    inside: Pairs
    outside: Pairs
    details: Mapping[str, Any]
    described: bool = True
    """False for a bare list of the worst images, which any set has."""
    striking: bool = True
    """Whether the errors follow the description too well for chance, whatever they are."""


def _badness(finding: Finding) -> float:
    if is_alone(finding) or finding.outcome is Outcome.DIFFERS or finding.difference == "nms_tie":
        return 1.0
    return min(max(map(abs, finding.errors.values()), default=0) / _BAD_PIXELS, 1)


def _rankings(verdict: Verdict, pairs: Pairs, keys: Sequence[ImageId]) -> Iterator[Floats]:
    """How bad each image is, by measures that show different faults."""
    each = [[_badness(finding) for finding in verdict.findings[key]] for key in keys]
    yield np.array([np.mean(values) for values in each])
    if verdict.reference.kind == Detections.kind:
        yield np.array([np.median(values) for values in each])
        # Noise has no direction, so a common move shows through it.
        rows = Twins(pairs, same_class=True).rows
        moves = [upright(pairs[key][1])[rows[key][1]] - upright(pairs[key][0])[rows[key][0]] for key in keys]
        yield np.array(
            [np.abs(np.median(move.reshape(-1, 2), axis=0)).max() if len(move) else 0.0 for move in moves]
        )


def _families(case: Case, keys: Sequence[ImageId]) -> Iterator[dict[str, Array]]:
    """Ways to pick out images. Each family is one question, so its members share the chance of an accident."""
    if all(key in case.sizes for key in keys):
        width, height = np.array([case.sizes[key] for key in keys]).T
        yield {
            "portrait images": height > width,
            "landscape images": height < width,
            "square images": height == width,
        }
        by_size = {}
        measures = {
            "of more than {:,} pixels": width * height,
            "with a side of more than {:,} px": np.maximum(width, height),
        }
        measures |= {"more than {:,} px wide": width, "more than {:,} px tall": height}
        for words, values in measures.items():
            for cut in np.unique(np.quantile(values, np.linspace(0, 1, _MOST_CUTS), method="lower")).tolist():
                by_size["large images, " + words.format(cut)] = values > cut
        yield by_size
    elif case.verdict.reference.kind == Detections.kind:
        found = (case.pairs[key][0] for key in keys)
        reach = np.array([bounds(own.boxes[ranked(own)])[:, 2:].max(axis=0, initial=0) for own in found])
        yield {"images that their boxes show to be portraits": reach[:, 1] > reach[:, 0]}
    by_place = {}
    whole = case.whole or case
    listed = dict.fromkeys((*whole.verdict.reference.by_image, *whole.pairs))
    for order in (whole.pairs, listed):
        places = {key: place for place, key in enumerate(order)}
        place = np.array([places[key] for key in keys])
        hint = "" if order is whole.pairs else ", in the file's order"
        for batch in _BATCHES:
            for late in dict.fromkeys((batch - 1, 1, batch // 2, batch - batch // 4 - (batch < 4))):
                words = f"images from place {late + 1} on in each batch of {batch}{hint}"
                by_place[words] = place % batch >= late
            by_place[f"the first image of each batch of {batch}{hint}"] = place % batch == 0
        for start in np.unique(np.linspace(1, len(order) - 1, _MOST_CUTS).astype(int)).tolist():
            by_place[f"images after the first {start}{hint}"] = place >= start
    yield by_place


def _accident(badness: Floats, inside: Array) -> float:
    """The chance that so many of the worst images fall in a group of this size."""
    total, size = len(inside), int(inside.sum())
    if not 1 < size < total - 1 or np.median(badness[inside]) <= _CONTRAST * np.median(badness[~inside]):
        return 1.0
    worst = badness > np.sort(badness)[-size - 1]
    drawn, hits = int(worst.sum()), int(np.sum(worst & inside))
    if hits < 0.75 * size:
        return 1.0
    ways = sum(comb(size, n) * comb(total - size, drawn - n) for n in range(hits, drawn + 1))
    return ways / comb(total, drawn)


def of_images(case: Case, pairs: Pairs, verdict: Verdict) -> Iterator[Part]:
    """The likeliest first."""
    keys = [key for key in pairs if verdict.findings.get(key)]
    if len(keys) < 4:
        return
    rankings = list(_rankings(verdict, pairs, keys))

    def part(words: str, inside: Array, odds: float) -> Part:
        chosen = {key: pairs[key] for key, within in zip(keys, inside, strict=True) if within}
        rest = {key: pair for key, pair in pairs.items() if key not in chosen}
        if not words:
            more = f" and {len(chosen) - _MOST_NAMED} more" if len(chosen) > _MOST_NAMED else ""
            words = f"images {', '.join(map(str, list(chosen)[:_MOST_NAMED]))}{more}"
        words += f" ({len(chosen)} of {len(keys)})"
        return Part(
            "image_subset",
            words,
            chosen,
            rest,
            {"images": list(chosen)},
            odds < _ACCIDENT,
            odds < _ACCIDENT / 10,
        )

    groups = []
    for family in _families(case, keys):
        distinct = {inside.tobytes(): (words, inside) for words, inside in reversed(family.items())}
        for words, inside in distinct.values():
            odds = min(_accident(badness, inside) for badness in rankings) * len(distinct)
            if odds < _ACCIDENT:
                groups.append((odds, words, inside))
    for odds, words, inside in sorted(groups, key=lambda group: group[0])[:_MOST_TRIED]:
        yield part(words, inside, odds)
    worst = {}
    for badness in rankings:
        # The split that leaves the two groups most apart.
        ordered = np.sort(badness)
        counts = np.arange(1, len(keys))
        below = np.cumsum(ordered)[:-1]
        apart = ((ordered.sum() - below) / counts[::-1] - below / counts) ** 2 * counts * counts[::-1]
        inside = badness > ordered[apart.argmax()]
        if 1 < inside.sum() < len(keys) - 1 and badness[inside].mean() > _CONTRAST * badness[~inside].mean():
            worst[inside.tobytes()] = inside
    yield from (part("", inside, 1.0) for inside in worst.values())


def of_objects(pairs: Pairs, verdict: Verdict) -> Iterator[Part]:
    listed = [(key, finding) for key, findings in verdict.findings.items() for finding in findings]
    if verdict.reference.kind != Detections.kind or len(listed) < 10:
        return
    boxes = (
        pairs[key][1].boxes[each.candidate] if each.reference is None else pairs[key][0].boxes[each.reference]
        for key, each in listed
    )
    sides = np.nan_to_num(np.abs(sizes(np.array(list(boxes)))))
    badness = np.array([_badness(finding) for _, finding in listed])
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
        cut = measure[order[np.cumsum(np.where(bad[order], 1, -1)).argmax()]]
        inside = sign * measure <= sign * cut
        hits, elsewhere = int(np.sum(bad & inside)), (np.sum(bad & ~inside) + 1) / (np.sum(~inside) + 1)
        if (
            hits >= max(0.8 * inside.sum(), _LEAST_OBJECTS[sign])
            and elsewhere < 0.2
            and chance(hits, int(inside.sum()), elsewhere) < _ACCIDENT**2
        ):
            chosen = [each for each, within in zip(listed, inside, strict=True) if within]
            yield Part("object_size", words.format(cut), *_split(pairs, chosen), {"side": float(cut)})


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
