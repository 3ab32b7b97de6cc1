"""Parts of a set to which a fault may be confined: some of its images."""

from collections.abc import Iterator, Sequence
from math import comb

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import Case, Pairs, Part, badness_of
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict

_ACCIDENT = 0.02
_CONTRAST = 3
_BATCHES = (2, 3, 4, 5, 6, 8, 10, 16, 32)
_MOST_TRIED = 2
_MOST_NAMED = 5
# Of the images. A fault in more is one of the whole, which a few images happen not to feel.
_MOST_LISTED = 0.75
_FEWEST_UNANSWERED = 4
_MOST_THRESHOLDS = 50


def _rankings(case: Case, verdict: Verdict, pairs: Pairs, keys: Sequence[ImageId]) -> Iterator[Floats]:
    """How bad each image is, by measures that show different faults."""
    badness = {key: [badness_of(finding) for finding in verdict.findings[key]] for key in keys}
    yield np.array([np.mean(values) for values in badness.values()])
    yield from case.causes.image_rankings(pairs, badness)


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
            for threshold in np.unique(
                np.quantile(values, np.linspace(0, 1, _MOST_THRESHOLDS), method="lower")
            ).tolist():
                by_size["large images, " + words.format(threshold)] = values > threshold
        yield by_size
    else:
        yield from case.causes.image_groups(case, keys)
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
        for start in np.unique(np.linspace(1, len(order) - 1, _MOST_THRESHOLDS).astype(int)).tolist():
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


def description(case: Case, keys: Sequence[ImageId], inside: Array) -> str:
    """Words that pick out exactly these images, if there are any."""
    ways = (way for family in _families(case, keys) for way in family.items())
    return next((words for words, own in ways if np.array_equal(own, inside)), "")


def _unanswered(case: Case, pairs: Pairs, verdict: Verdict) -> Iterator[Part]:
    """Images for which the candidate has nothing at all. A threshold or a lost class is tried before this."""
    gauge = case.causes.gauge(case)
    keys = [key for key, pair in pairs.items() if verdict.tallies[key].differ or gauge.content(pair[1])]
    inside = np.array([not gauge.content(pairs[key][1]) for key in keys])
    if _FEWEST_UNANSWERED <= inside.sum() < len(keys) - 1:
        chosen = {key: pairs[key] for key, within in zip(keys, inside, strict=True) if within}
        which = description(case, keys, inside) or _listed(chosen)
        words = f"{which} ({len(chosen)} of {len(keys)}), for which the candidate has no results"
        rest = {key: pair for key, pair in pairs.items() if key not in chosen}
        yield Part("image_subset", words, chosen, rest, {"images": list(chosen)})


def _listed(chosen: Pairs) -> str:
    more = f" and {len(chosen) - _MOST_NAMED} more" if len(chosen) > _MOST_NAMED else ""
    return f"images {', '.join(map(str, list(chosen)[:_MOST_NAMED]))}{more}"


def of_images(case: Case, pairs: Pairs, verdict: Verdict) -> Iterator[Part]:
    """The likeliest first."""
    keys = [key for key in pairs if verdict.findings.get(key)]
    if len(keys) < 4:
        return
    yield from _unanswered(case, pairs, verdict)
    rankings = list(_rankings(case, verdict, pairs, keys))

    def part(words: str, inside: Array, odds: float) -> Part:
        chosen = {key: pairs[key] for key, within in zip(keys, inside, strict=True) if within}
        rest = {key: pair for key, pair in pairs.items() if key not in chosen}
        words = f"{words or _listed(chosen)} ({len(chosen)} of {len(keys)})"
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
        is_a_part = 1 < inside.sum() < min(len(keys) - 1, _MOST_LISTED * len(keys))
        if is_a_part and badness[inside].mean() > _CONTRAST * badness[~inside].mean():
            worst[inside.tobytes()] = inside
    yield from (part("", inside, 1.0) for inside in worst.values())
