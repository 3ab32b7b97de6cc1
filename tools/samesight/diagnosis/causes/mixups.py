"""Results that are right, but for another image."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Fix
from samesight.core.ids import ImageId
from samesight.core.words import count_of

_FAR = 0.3
_PROBED, _FEWEST = 4, 2
# A sample's image is held against its neighbours in the whole set.
_REACH = 32


def propose(case: Case) -> Iterator[Fix]:
    whole, gauge = (case.whole or case).pairs, case.causes.gauge(case)
    keys = list(whole)
    places = {key: place for place, key in enumerate(keys)}
    gaps = {
        key: gauge.gap(pair)
        for key, pair in case.pairs.items()
        if case.verdict.tallies[key].differ and gauge.content(pair[CANDIDATE])
    }
    far = sorted((key for key in gaps if gaps[key] > _FAR), key=lambda key: -gaps[key])
    sources: dict[ImageId, ImageId] = {}
    for tried, key in enumerate(far):
        if tried == _PROBED and not sources:
            return
        near = keys[max(places[key] - _REACH, 0) : places[key] + _REACH + 1]
        own = {other: gauge.gap((whole[other][REFERENCE], case.pairs[key][CANDIDATE])) for other in near}
        best = min(own, key=lambda other: own[other])
        # Many faults leave nothing, which is like any image with no objects.
        if own[best] < TIGHT * gaps[key] and gauge.content(whole[best][REFERENCE]):
            sources[key] = best
    # Among many answers of few kinds, a wrong one is often some other image's right one.
    if len(sources) < max(_FEWEST, 0.8 * len(far)):
        return
    [(step, count)] = Counter(places[other] - places[key] for key, other in sources.items()).most_common(1)
    if count <= len(sources) / 2:
        if any(
            gauge.gap((whole[other][REFERENCE], whole[key][CANDIDATE])) > TIGHT**3
            for key, other in sources.items()
        ):
            return
        # Even an exact match is chance, if other images get one answer from the reference too.
        own_results = [case.pairs[key][REFERENCE] for key in case.verdict.distinct(list(case.pairs)[:_REACH])]
        if any(gauge.gap(pair) <= TIGHT**3 for pair in combinations(filter(gauge.content, own_results), 2)):
            return
        which = "another image"
    else:
        which = f"the image {count_of(abs(step), 'place')} {'later' if step > 0 else 'earlier'}"
        # Those in which the other image has too little to be known by.
        for key, pair in case.pairs.items():
            if key not in sources and 0 <= places[key] + step < len(keys):
                other = keys[places[key] + step]
                if gauge.gap((whole[other][REFERENCE], pair[CANDIDATE])) < TIGHT * gauge.gap(pair):
                    sources[key] = other
    key, other = next(iter(sources.items()))
    yield Fix(
        "wrong_image",
        f"In {len(sources)} of {count_of(len(case.pairs), 'image')} the candidate gives the results of {which}: "
        f"for {key}, those of {other}.",
        lambda key, pair: (whole[sources[key]][REFERENCE], pair[CANDIDATE]) if key in sources else pair,
        {"images": list(sources), "sources": list(sources.values())},
        tight=True,
    )
