"""What a fault of the output code leaves as it was, and no other fault does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, Case, Gauge, Pair, Pairs
from samesight.core.ids import ImageId
from samesight.core.results import Result
from samesight.core.task import apart, task_of
from samesight.diagnosis.causes.readings import UNSUPPRESSED
from samesight.diagnosis.causes.reruns import Reruns
from samesight.tasks.detections.result import Detections, taken

# A trace is unmoved if it changes by less than this part of the results' gap, and this of its gap to other images'.
_OF_GAP, _OF_OTHERS = 0.02, 0.1
# Scores that are written with three decimals differ by less.
_EQUAL = 0.001
_LEAST_IMAGES, _LEAST_SHARE = 5, 0.8
_MOST_IMAGES, _MOST_BOXES = 24, 300
_LEAST_RANKED, _MOST_VALUES = 10, 2**18
# A score beyond these hardly feels the input.
_FAINT, _CERTAIN = 0.2, 0.99
# In pixels. The slightest fault of the input moves most boxes further.
_SAME_BOX, _NEAR_BOX = 0.02, 2.0
# What another runtime changes, and what four and three decimals do.
_SAME_SCORES = (1e-5, 6e-5, 6e-4)
# So often may the reference's proposals for another image pass the same test.
_BY_CHANCE = 0.3


class TraceGauge(Gauge):
    """Sees only the best score or, where a result has none, its values in any order and their ranks."""

    def gap(self, pair: Pair) -> float:
        first, second = map(_confidence, pair)
        if first is not None and second is not None:
            return abs(first - second)
        ours, theirs = map(_values, pair)
        if not 0 < len(ours) == len(theirs) <= _MOST_VALUES:
            return 1.0
        by_rank = apart(_ranks(ours), _ranks(theirs)) if len(ours) >= _LEAST_RANKED else 1.0
        return min(apart(np.sort(ours), np.sort(theirs)), by_rank)


def _confidence(result: Result) -> float | None:
    return task_of(result.kind).confidence(result)


def _values(result: Result) -> Floats:
    arrays = task_of(result.kind).to_arrays(result)[0].values()
    return np.concatenate([np.empty(0), *(each.ravel() for each in arrays if each.dtype.kind == "f")])


def _ranks(values: Floats) -> Array:
    """Equal values share one."""
    return np.searchsorted(np.sort(values), values) - len(values) / 2


def traced(pairs: Pairs, keys: Iterable[ImageId]) -> list[ImageId]:
    """Those in which the program's result has a trace that would feel a fault of the input."""
    scores = {key: _confidence(pairs[key][CANDIDATE]) for key in keys}
    return [key for key, score in scores.items() if score is None or _FAINT < score < _CERTAIN][:_MOST_IMAGES]


def unmoved(case: Case, pairs: Pairs, reruns: Reruns) -> str:
    """The evidence in words, if the images that differ still have the reference's traces. reruns: as for the pairs."""
    gauge = case.causes.gauge(case.with_pairs(pairs))
    gaps = {key: gap for key, pair in pairs.items() if _OF_GAP * (gap := gauge.gap(pair)) > _EQUAL}
    keys = list(gaps)[:_MOST_IMAGES]
    return _same_traces(pairs, gaps) or _among_proposals(pairs, keys, reruns) or _no_scores(pairs, keys)


def _no_scores(pairs: Pairs, keys: Sequence[ImageId]) -> str:
    """No input takes a probability past 1."""
    ours, theirs = (
        sum(
            isinstance(own := pairs[key][side], Detections) and bool((own.scores > 1 + _EQUAL).any())
            for key in keys
        )
        for side in (REFERENCE, CANDIDATE)
    )
    is_shown = not ours and theirs >= max(_LEAST_SHARE * len(keys), _LEAST_IMAGES)
    return (
        f"In {theirs} of {len(keys)} images that differ, it has scores over 1, which no input gives."
        * is_shown
    )


def _among_proposals(pairs: Pairs, keys: Sequence[ImageId], reruns: Reruns) -> str:
    """A program that chooses wrongly still has the network's boxes, or its scores."""
    strays = {key: _strays(*pairs[key]) for key in keys if isinstance(pairs[key][CANDIDATE], Detections)}
    strays = {key: own for key, own in strays.items() if len(own)}
    proposed = reruns.results([UNSUPPRESSED], strays) if len(strays) >= _LEAST_IMAGES else None
    found = [
        (ours, strays[key])
        for key, ours in (proposed.by_image.items() if proposed else ())
        if isinstance(ours, Detections) and len(ours) and ours.boxes.shape[1] == strays[key].boxes.shape[1]
    ]
    crossed = [(ours, theirs) for (ours, _), (_, theirs) in zip(found, found[1:] + found[:1], strict=True)]
    tests: list[tuple[str, Callable[[Detections, Detections], bool]]] = [("boxes", _has_boxes)]
    tests += [("scores", partial(_has_scores, most)) for most in _SAME_SCORES]
    for what, test in tests:
        count, by_chance = (sum(test(*pair) for pair in each) for each in (found, crossed))
        if count >= max(_LEAST_SHARE * len(strays), _LEAST_IMAGES) and by_chance <= _BY_CHANCE * count:
            return f"In {count} of {len(strays)} images that differ, its {what} are among the reference's before NMS."
    return ""


def _strays(ours: Detections, theirs: Detections) -> Detections:
    """Those that the reference does not give as they are. A fault in one corner of the input leaves the others."""
    theirs = taken(theirs, np.arange(len(theirs)) < _MOST_BOXES)
    if ours.boxes.shape[1] != theirs.boxes.shape[1]:
        return theirs
    are_alike = (np.abs(theirs.scores[:, None] - ours.scores) < _EQUAL) & (_apart(theirs, ours) < _NEAR_BOX)
    return taken(theirs, ~(are_alike & (theirs.classes[:, None] == ours.classes)).any(axis=1))


def _apart(first: Detections, second: Detections) -> Floats:
    return np.asarray(np.abs(first.boxes[:, None] - second.boxes).max(axis=2))


def _has_boxes(ours: Detections, theirs: Detections) -> bool:
    """Only those that are near one count, since we keep no proposal that scores next to nothing."""
    distances = _apart(theirs, ours).min(axis=1)
    return bool(np.sum(distances < _SAME_BOX) > np.sum(distances < _NEAR_BOX) / 2)


def _has_scores(most: float, ours: Detections, theirs: Detections) -> bool:
    return bool(np.median(np.abs(np.unique(theirs.scores)[:, None] - ours.scores).min(axis=1)) < most)


def _same_traces(pairs: Pairs, gaps: Mapping[ImageId, float]) -> str:
    tracer, keys = TraceGauge(), traced(pairs, gaps)
    if len(keys) < _LEAST_IMAGES:
        return ""
    own = [pairs[key] for key in keys]
    others = [(a[REFERENCE], b[CANDIDATE]) for a, b in zip(own, own[1:] + own[:1], strict=True)]
    bar = _OF_OTHERS * np.median([*map(tracer.gap, others)])
    count = sum(tracer.gap(pairs[key]) < min(_OF_GAP * gaps[key], bar) for key in keys)
    if count < max(_LEAST_SHARE * len(keys), _LEAST_IMAGES):
        return ""
    what = (
        "its values are the reference's in another order, or rank as they do"
        if _confidence(own[0][CANDIDATE]) is None
        else "its best score is the reference's"
    )
    return f"In {count} of {len(keys)} images that differ, {what}."


def best_scores(case: Case) -> Array:
    """(N, 2): each side's, in the images where the reference's is neither nothing nor certain."""
    scores = np.array([[*map(_confidence, pair)] for pair in case.pairs.values()], float).reshape(-1, 2)
    return np.asarray(scores[(scores[:, 0] > 0.5) & (scores[:, 0] < _CERTAIN)])
