"""Each detection's outcome as a `Finding`, with its sentence."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from string import Formatter
from typing import Any

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.base.collector import collector_paused
from samesight.core.findings import NO_ERROR, Finding, Outcome, TalliedFindings, Tally
from samesight.core.ids import ImageId
from samesight.core.words import class_name
from samesight.tasks.detections.judging.outcomes import HARMLESS, NONE, Outcomes
from samesight.tasks.detections.judging.pairing import Pairs

_OF_PAIRS = {
    "other_class": "{name} ({before:.3f}) became {other} ({after:.3f})",
    "class_tie": "{name} ({before:.3f}) became {other} ({after:.3f}): the two were nearly tied",
    "moved": "{name} ({before:.3f}) moved by {box:.3g} px, and scores {after:.3f}",
    "nms_tie": "{name} ({before:.3f}) moved by {box:.3g} px at nearly the same score, as when NMS keeps a neighbour",
    "other_score": "{name} scores {after:.3f} in place of {before:.3f}",
    "clipped": "{name} scores {after:.3f} in place of {before:.3f}: one is the top of a quantised range",
    "missing": "{name} is lost: its score fell from {before:.3f} to {after:.3f}",
    "extra": "{name} is new: its score rose from {before:.3f} to {after:.3f}",
    "other_mask": "{name} ({before:.3f}) has another mask, with an IoU of {mask_iou:.2f}",
    "threshold": "{name} crossed the score threshold, from {before:.3f} to {after:.3f}",
}
_OF_SINGLES = {
    "missing": "{name} ({score:.3f}) is missing",
    "extra": "{name} ({score:.3f}) is extra",
    "not_finite": "{name} has a box or score that is not finite in the {side}",
    "threshold": "{name} ({score:.3f}) is only in the {side}: it lies at the score threshold",
    "nms_overlap": "{name} ({score:.3f}) is only in the {side}: it lies at the NMS threshold",
    "top_k": "{name} ({score:.3f}) is only in the {side}: it lies at the top-k limit",
}
# Enough to hide NumPy's cost for a call.
_BLOCK = 10_000


class DetectionFindings(TalliedFindings):
    """By image, and within it by falling score.

    There may be a million, of which a summary shows three. So they are made when asked for, some images at a time.
    """

    def __init__(
        self, keys: Sequence[ImageId], pairs: Pairs, outcomes: Outcomes, labels: Mapping[int, str]
    ) -> None:
        super().__init__(dict(zip(keys, _tallies(len(keys), pairs, outcomes), strict=True)))
        self._pairs, self._outcomes, self._labels = pairs, outcomes, labels
        self._keys, self._places = keys, {key: place for place, key in enumerate(keys)}
        self._starts = np.append(0, np.bincount(outcomes.image, minlength=len(keys)).cumsum())
        self._blocks = self._starts[:-1] // _BLOCK
        self._made: dict[ImageId, list[Finding]] = {}

    def __getitem__(self, key: ImageId) -> list[Finding]:
        if key not in self._made:
            block = self._blocks[self._places[key]]
            first, last = np.searchsorted(self._blocks, [block, block + 1])
            starts = self._starts[first : last + 1]
            rows = self._by_image[starts[0] : starts[-1]]
            order = rows[np.lexsort((-self._outcomes.score[rows], self._outcomes.image[rows]))]
            every = _findings(order, self._pairs, self._outcomes, self._labels)
            lists = (every[start:end] for start, end in pairwise((starts - starts[0]).tolist()))
            self._made.update(zip(self._keys[first:last], lists, strict=True))
        return self._made[key]

    @cached_property
    def _by_image(self) -> Indices:
        return np.argsort(self._outcomes.image, kind="stable")


def _tallies(images: int, pairs: Pairs, outcomes: Outcomes) -> Iterator[Tally]:
    agrees, borderline = outcomes.among(""), outcomes.among(*HARMLESS)
    counts = [
        np.bincount(outcomes.image[rows], minlength=images).tolist()
        for rows in (agrees, borderline, ~(agrees | borderline))
    ]
    largest = np.full(images, NO_ERROR)
    np.maximum.at(largest, pairs.image, np.fmax.reduce(np.abs(_measures(pairs, slice(None)))))
    return map(Tally._make, zip(*counts, largest.tolist(), strict=True))


@collector_paused()
def _findings(order: Indices, pairs: Pairs, outcomes: Outcomes, labels: Mapping[int, str]) -> list[Finding]:
    """Those of these rows of the outcomes, made column by column."""
    is_pair = order < len(pairs.image)
    paired, single = order[is_pair], order[~is_pair]
    of_pairs = {
        "name": _names(outcomes.label[paired], labels),
        "other": _names(pairs.classes[1][paired], labels),
        "before": pairs.scores[0][paired],
        "after": pairs.scores[1][paired],
        "box": pairs.box_move[paired],
        "mask_iou": pairs.mask_iou[paired],
    }
    of_singles = {
        "name": _names(outcomes.label[single], labels),
        "score": outcomes.score[single],
        "side": np.array(["reference", "candidate"], object)[(outcomes.rows[0, single] == NONE).astype(int)],
    }
    outcome, difference, text = (np.empty(len(order), object) for _ in range(3))
    outcome.fill(Outcome.AGREES)
    difference[:] = text[:] = ""
    for kind, sentences, values in ((is_pair, _OF_PAIRS, of_pairs), (~is_pair, _OF_SINGLES, of_singles)):
        places = np.flatnonzero(kind)
        differences = outcomes.difference[order[places]]
        for name, sentence in sentences.items():
            own = np.flatnonzero(differences == name)
            rows = places[own]
            outcome[rows] = np.array([Outcome.BORDERLINE if name in HARMLESS else Outcome.DIFFERS], object)
            difference[rows] = np.array([name], object)
            text[rows] = np.fromiter(_filled(sentence, values, own), object)
    own_rows = [
        np.where(rows == NONE, np.array(None), rows - side.starts[outcomes.image[order]])
        for rows, side in zip(outcomes.rows[:, order], pairs.sides, strict=True)
    ]
    measures = np.full((3, len(order)), np.nan)
    measures[:, is_pair] = _measures(pairs, paired)
    columns = [column.tolist() for column in (outcome, difference, text, outcomes.label[order], *own_rows)]
    return list(map(Finding._make, zip(*columns, _errors(measures), strict=True)))


def _names(classes: Indices, labels: Mapping[int, str]) -> Array:
    known, places = np.unique(classes, return_inverse=True)
    return np.array([class_name(labels, label) for label in known.tolist()], object)[places]


def _filled(sentence: str, values: Mapping[str, Array], rows: Indices) -> Iterator[str]:
    """`sentence.format` for each row, by way of `%`, which takes half the time."""
    parts = list(Formatter().parse(sentence))
    template = "".join(words + (f"%{form or 's'}" if field else "") for words, field, form, _ in parts)
    columns = [values[field][rows].tolist() for _, field, _, _ in parts if field]
    return map(template.__mod__, zip(*columns, strict=True))


def _measures(pairs: Pairs, rows: Indices | slice) -> Floats:
    """(3, N): the errors of box, score and mask. The last is NaN without masks."""
    changes = pairs.scores[1][rows] - pairs.scores[0][rows]
    return np.array([pairs.box_move[rows], changes, 1 - pairs.mask_iou[rows]])


def _errors(measures: Floats) -> list[dict[str, Any]]:
    return [
        {"box": box, "score": score, "mask": mask}
        if mask >= 0
        else {"box": box, "score": score}
        if box >= 0
        else {}
        for box, score, mask in zip(*measures.tolist(), strict=True)
    ]
