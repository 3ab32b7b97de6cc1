"""Each detection's outcome as a `Finding`, with its sentence."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from string import Formatter
from typing import Any

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.base.collector import collector_paused
from samesight.core.findings import Finding, Outcome, TalliedFindings, Tally
from samesight.core.ids import ImageId
from samesight.core.words import class_name
from samesight.tasks.detections.judging.blocks import Blocks
from samesight.tasks.detections.judging.census import Census
from samesight.tasks.detections.judging.outcomes import CODES, HARMLESS, Outcomes, outcomes_of
from samesight.tasks.detections.judging.pairing import NONE, Pairs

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
    "other_keypoints": "{name} ({before:.3f}) has other keypoints, with an OKS of {oks:.2f}",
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

    There may be millions, of which a summary shows three. So they are made when asked for, some images at a time.
    A large set's are made from its results, which are read again, and only the last ones are kept.
    """

    def __init__(
        self,
        keys: Sequence[ImageId],
        census: Census,
        blocks: Blocks,
        measured: Callable[[Pairs], Pairs],
        labels: Mapping[int, str],
    ) -> None:
        order = np.argsort(census.places)
        columns = *census.tallies[:, order].tolist(), census.largest_error[order].tolist()
        super().__init__(dict(zip(keys, map(Tally._make, zip(*columns, strict=True)), strict=True)))
        self._blocks, self._measured, self._labels = blocks, measured, labels
        self._keys, self._places = keys, {key: place for place, key in enumerate(keys)}
        self._starts = np.append(0, census.tallies.sum(axis=0)[order].cumsum())
        self._differences = census.difference[np.argsort(census.image, kind="stable")]
        self._made: dict[ImageId, list[Finding]] = {}

    def __getitem__(self, key: ImageId) -> list[Finding]:
        if key not in self._made:
            place = self._places[key]
            block = self._starts[place] // _BLOCK
            first, last = np.searchsorted(self._starts[:-1], [block * _BLOCK, (block + 1) * _BLOCK]).tolist()
            if self._blocks.others:
                # Reports go through the images in their order, or from the worst on.
                in_order = self._keys[place - 1] in self._made
                first, last, self._made = place, last if in_order else place + 1, {}
                pairs = self._measured(self._blocks.pairs(np.arange(first, last)))
                self._make(pairs, self._outcomes(pairs), first, last)
            else:
                self._make(self._blocks.sample, self._of_the_sample, first, last)
        return self._made[key]

    @cached_property
    def _of_the_sample(self) -> Outcomes:
        return self._outcomes(self._blocks.sample)

    def _outcomes(self, pairs: Pairs) -> Outcomes:
        """For images that follow one another."""
        kept = self._differences[self._starts[pairs.places[0]] : self._starts[pairs.places[-1] + 1]]
        outcomes = outcomes_of(pairs, np.empty_like(kept))
        outcomes.difference[np.argsort(outcomes.image, kind="stable")] = kept
        return outcomes

    def _make(self, pairs: Pairs, outcomes: Outcomes, first: int, last: int) -> None:
        images = pairs.places[outcomes.image]
        rows = np.flatnonzero((first <= images) & (images < last))
        every = _findings(
            rows[np.lexsort((-outcomes.score[rows], images[rows]))], pairs, outcomes, self._labels
        )
        ends = self._starts[first : last + 1] - self._starts[first]
        lists = (every[start:end] for start, end in pairwise(ends.tolist()))
        self._made.update(zip(self._keys[first:last], lists, strict=True))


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
        "oks": pairs.oks[paired],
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
            if not len(own := np.flatnonzero(differences == CODES[name])):
                continue
            rows = places[own]
            outcome[rows] = np.array([Outcome.BORDERLINE if name in HARMLESS else Outcome.DIFFERS], object)
            difference[rows] = np.array([name], object)
            text[rows] = np.fromiter(_filled(sentence, values, own), object)
    own_rows = [
        np.where(rows == NONE, np.array(None), rows - side.starts[outcomes.image[order]])
        for rows, side in zip(outcomes.rows[:, order], pairs.sides, strict=True)
    ]
    measures = np.full((4, len(order)), np.nan)
    measures[:, is_pair] = pairs.errors(paired)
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


def _errors(measures: Floats) -> list[dict[str, Any]]:
    errors = [
        {"box": box, "score": score, "mask": mask}
        if mask >= 0
        else {"box": box, "score": score}
        if box >= 0
        else {}
        for box, score, mask in zip(*measures[:3].tolist(), strict=True)
    ]
    for row in np.flatnonzero(~np.isnan(measures[3])).tolist():
        errors[row]["keypoints"] = float(measures[3, row])
    return errors
