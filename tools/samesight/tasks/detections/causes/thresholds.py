"""Faults in which detections are kept: the score threshold, top-k, NMS and lost classes.

What one side dropped cannot be brought back, so the same rule is applied to the side that has more. Dropping
detections always hides differences, so a rule must pick out the unmatched ones far better than chance.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Indices
from samesight.core.fixes import CANDIDATE, REFERENCE, SIDE_NAMES, Case, Fix, Pairs, applied, on_side
from samesight.core.ids import ImageId
from samesight.core.statistics import chance
from samesight.core.words import class_name
from samesight.tasks.detections.boxes import sizes
from samesight.tasks.detections.causes.matches import Matches, finite, ranked
from samesight.tasks.detections.judging.overlaps import overlaps
from samesight.tasks.detections.result import Detections, taken

_MOST_RULES = 3
_LEAST_PRECISION = 0.7
_MOST_UNMATCHED = 0.15
_ACCIDENT = 0.01
_NMS_THRESHOLDS = np.arange(2, 20) / 20
_MOST_NAMED = 4


class _Rule(NamedTuple):
    id: str
    text: str
    drops: Callable[[Detections], Array]
    details: Mapping[str, Any] = {}
    free: int = 1
    """How many of its hits it owes to having been fitted."""


class _Tally(NamedTuple):
    hits: int
    """Unmatched detections that the rule drops."""
    dropped: int

    @property
    def gain(self) -> int:
        return 2 * self.hits - self.dropped


class _Surplus:
    """The detections of one side that count, and which of them the other side lacks."""

    def __init__(self, matches: Matches, side: int, min_score: float) -> None:
        self.matches, self.side, self.min_score = matches, side, min_score
        self.own = [pair[side] for pair in matches.pairs.values()]
        self.other = [pair[1 - side] for pair in matches.pairs.values()]
        self.counted = np.concatenate([found.scores >= min_score for found in self.own])
        self.alone = self.counted & np.concatenate(
            [
                ~np.isin(np.arange(len(found)), rows[side])
                for found, rows in zip(self.own, matches.rows.values(), strict=True)
            ]
        )

    def tally(self, drops: Callable[[Detections], Array]) -> _Tally:
        dropped = np.concatenate([drops(found) for found in self.own]) & self.counted
        return _Tally(int(np.sum(dropped & self.alone)), int(dropped.sum()))


def propose(case: Case, pairs: Pairs) -> list[Fix]:
    chosen: list[tuple[Fix, _Rule, _Tally, int]] = []
    while True:
        matches = Matches(pairs, same_class=True)
        surpluses = [_Surplus(matches, side, case.verdict.min_score) for side in (REFERENCE, CANDIDATE)]
        options = [
            (rule, surplus.tally(rule.drops), surplus.side)
            for surplus in surpluses
            if surplus.alone.sum() > 1 and len(matches) and len(chosen) < _MOST_RULES
            for rule in _rules(surplus, case.labels)
        ]
        options = [each for each in options if each[1].hits >= max(_LEAST_PRECISION * each[1].dropped, 2)]
        if not options:
            break
        rule, tally, side = max(options, key=lambda each: each[1].gain - (each[0].free - 1) / 2)
        fix = Fix(rule.id, rule.text, on_side(side, partial(_without, rule.drops)), rule.details)
        chosen.append((fix, rule, tally, side))
        pairs = applied([fix], pairs)
    rates = [(surplus.alone.sum() + 1) / (surplus.counted.sum() + 1) for surplus in surpluses]
    return [
        fix
        for fix, rule, tally, side in chosen
        if tally.hits > rule.free
        and surpluses[side].alone.sum() <= _MOST_UNMATCHED * surpluses[side].counted.sum()
        and chance(tally.hits - rule.free, tally.dropped - rule.free, rates[side]) < _ACCIDENT
    ]


def _without(drops: Callable[[Detections], Array], _: ImageId, found: Detections) -> Detections:
    return taken(found, ~drops(found))


def _rules(surplus: _Surplus, labels: Mapping[int, str]) -> Iterator[_Rule]:
    own, other = SIDE_NAMES[surplus.side], SIDE_NAMES[1 - surplus.side]
    text = f"The {own} has boxes of no area, as when the padding of a fixed-length output is read."
    yield _Rule("empty_boxes", text, lambda found: (sizes(found.boxes) == 0).all(axis=1))

    lowest = min(found.scores[finite(found)].min(initial=np.inf) for found in surplus.other)
    text = f"The {other} has a higher score threshold: it keeps nothing under {lowest:.3g}."
    yield _Rule("score_threshold", text, lambda found: found.scores < lowest, {"threshold": float(lowest)})

    most = max(map(len, surplus.other))
    text = f"The {other} keeps only the best {most} in an image."
    yield _Rule("top_k", text, lambda found: _places(found, np.zeros(len(found))) >= most, {"k": most})
    of_a_class = max(int(_places(found, found.classes).max(initial=0)) + 1 for found in surplus.other)
    text = f"The {other} keeps only the best {of_a_class} of each class in an image."
    yield _Rule("top_k", text, lambda found: _places(found, found.classes) >= of_a_class, {"k": of_a_class})

    classes = np.concatenate([found.classes for found in surplus.own])
    lost = np.setdiff1d(classes[surplus.alone], np.concatenate([found.classes for found in surplus.other]))
    if len(lost):
        # A class whose boxes are there under another id is not lost.
        anyhow = Matches(surplus.matches.pairs)
        renamed = (anyhow.scores.max(axis=0) >= surplus.min_score) & (np.ptp(anyhow.scores, axis=0) < 0.1)
        renamed_ids = anyhow.classes[surplus.side, renamed]
        lost = lost[[2 * np.sum(renamed_ids == n) <= np.sum(classes[surplus.alone] == n) for n in lost]]
    if len(lost):
        names = ", ".join(class_name(labels, label) for label in lost[:_MOST_NAMED].tolist())
        more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
        text = f"The {other} never finds {names}{more}."
        details = {"classes": lost.tolist()}
        yield _Rule("class_missing", text, lambda found: np.isin(found.classes, lost), details, len(lost))
    # Low scores tell the thresholds apart, where the other side has them.
    least = min(max(lowest, surplus.min_score / 2), surplus.min_score)
    yield from _suppressions(_Surplus(surplus.matches, surplus.side, least), own, other)


def _places(found: Detections, groups: Array) -> Indices:
    """Each detection's rank by score within its group."""
    order = np.lexsort((-found.scores, groups))
    places = np.empty(len(found), np.int64)
    places[order] = np.arange(len(found)) - np.searchsorted(groups[order], groups[order])
    return places


class _Nms:
    """Greedy NMS of one image's detections, at any threshold."""

    def __init__(self, found: Detections, least_score: float) -> None:
        rows = ranked(found)
        rows = rows[found.scores[rows] >= least_score]
        one, other, overlap = overlaps(found.boxes[rows], found.boxes[rows], _NMS_THRESHOLDS[0])
        ordered = one < other
        self._edges, self._overlap = rows[[one[ordered], other[ordered]]], overlap[ordered]
        self._same_class = np.equal(*found.classes[self._edges])
        self._count = len(found)

    def drops(self, threshold: float, across: bool) -> Array:
        stronger, weaker = self._edges.compress((self._overlap > threshold) & (self._same_class | across), 1)
        dropped = np.zeros(self._count, bool)
        while len(stronger):
            # A box that none is left to suppress is kept, and takes its neighbours out.
            contested = np.bincount(weaker, minlength=self._count) > 0
            dropped[weaker[~contested[stronger]]] = True
            left = ~(dropped[stronger] | dropped[weaker])
            stronger, weaker = stronger[left], weaker[left]
        return dropped


def _suppressions(surplus: _Surplus, own: str, other: str) -> Iterator[_Rule]:
    prepared = {id(found): _Nms(found, surplus.min_score) for found in surplus.own}

    def nms(threshold: float, across: bool) -> Callable[[Detections], Array]:
        return lambda found: _Nms(found, -np.inf).drops(threshold, across)

    yield _Rule("duplicates", f"The {own} gives the same detection more than once.", nms(0.9999, False))

    def gain(way: tuple[bool, float]) -> int:
        return surplus.tally(lambda found: prepared[id(found)].drops(way[1], way[0])).gain

    # Of those that do equally well, the most usual.
    usual_first = sorted(_NMS_THRESHOLDS.tolist(), key=lambda threshold: abs(threshold - 0.5))
    across, threshold = max(product((False, True), usual_first), key=gain)
    how = "suppresses boxes across classes" if across else "has a stricter NMS: it suppresses boxes"
    text = f"The {other} {how} from an IoU near {threshold:g}, and the {own} does not."
    name = "nms_across_classes" if across else "nms_threshold"
    yield _Rule(name, text, nms(threshold, across), {"threshold": threshold})
