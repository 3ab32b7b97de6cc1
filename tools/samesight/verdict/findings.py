"""Each detection's outcome as a `Finding`, with its sentence."""

from collections.abc import Iterator, Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np

from samesight.collector import collector_paused
from samesight.results.ids import ImageId
from samesight.results.types import Array, Floats, Indices
from samesight.verdict.outcomes import HARMLESS, NONE, Outcomes
from samesight.verdict.pairing import Pairs
from samesight.verdict.types import Finding, Outcome
from samesight.verdict.words import class_name

_OF_PAIRS = {
    "other_class": "{name} ({before:.3f}) became {other} ({after:.3f})",
    "class_tie": "{name} ({before:.3f}) became {other} ({after:.3f}): the two were nearly tied",
    "moved": "{name} ({before:.3f}) moved by {box:.3g} px, and scores {after:.3f}",
    "nms_tie": "{name} ({before:.3f}) moved by {box:.3g} px at nearly the same score, as when NMS keeps a neighbour",
    "other_score": "{name} scores {after:.3f} in place of {before:.3f}",
    "other_mask": "{name} ({before:.3f}) has another mask, with an IoU of {mask_iou:.2f}",
    "threshold": "{name} crossed the score threshold, from {before:.3f} to {after:.3f}",
}
_OF_SINGLES = {
    "missing": "{name} ({score:.3f}) is missing",
    "extra": "{name} ({score:.3f}) is extra",
    "not_finite": "{name} has a box or score that is not finite in the {side}",
    "threshold": "{name} ({score:.3f}) is only in the {side}: it lies at the score threshold",
    "nms_overlap": "{name} ({score:.3f}) is only in the {side}: it lies at the NMS threshold",
    "top_k": "{name} ({score:.3f}) is only in the {side}: it lies at the top-k cut",
}


@collector_paused()
def findings_of(
    keys: Sequence[ImageId], pairs: Pairs, outcomes: Outcomes, labels: Mapping[int, str]
) -> dict[ImageId, list[Finding]]:
    """By image, and within it by falling score. There may be a million, so they are made column by column."""
    count, paired = len(outcomes.image), len(pairs.image)
    names = _names(outcomes.label, labels)
    of_pairs = {
        "name": names,
        "other": _names(pairs.classes[1], labels),
        "before": pairs.scores[0],
        "after": pairs.scores[1],
        "box": pairs.box_move,
        "mask_iou": pairs.mask_iou,
    }
    sides = np.array(["reference", "candidate"], object)[(outcomes.rows[0] == NONE).astype(int)]
    of_singles = {"name": names, "score": outcomes.score, "side": sides}
    outcome, difference, text = (np.empty(count, object) for _ in range(3))
    outcome.fill(Outcome.AGREES)
    difference[:] = text[:] = ""
    for start, end, sentences, values in (
        (0, paired, _OF_PAIRS, of_pairs),
        (paired, count, _OF_SINGLES, of_singles),
    ):
        for name, sentence in sentences.items():
            rows = np.flatnonzero(outcomes.difference[start:end] == name) + start
            outcome[rows] = np.array([Outcome.BORDERLINE if name in HARMLESS else Outcome.DIFFERS], object)
            difference[rows] = np.array([name], object)
            text[rows] = np.fromiter(_filled(sentence, values, rows), object)
    own_rows = [
        np.where(rows == NONE, np.array(None), rows - side.starts[outcomes.image])
        for rows, side in zip(outcomes.rows, pairs.sides, strict=True)
    ]
    order = np.lexsort((-outcomes.score, outcomes.image))
    columns = [column[order].tolist() for column in (outcome, difference, text, outcomes.label, *own_rows)]
    every = list(map(Finding._make, zip(*columns, _errors(pairs, order), strict=True)))
    ends = np.bincount(outcomes.image, minlength=len(keys)).cumsum().tolist()
    return {key: every[start:end] for key, start, end in zip(keys, [0, *ends], ends, strict=False)}


def _names(classes: Indices, labels: Mapping[int, str]) -> Array:
    known, places = np.unique(classes, return_inverse=True)
    return np.array([class_name(labels, label) for label in known.tolist()], object)[places]


def _filled(sentence: str, values: Mapping[str, Array], rows: Indices) -> Iterator[str]:
    """`sentence.format` for each row, by way of `%`, which takes half the time."""
    parts = list(Formatter().parse(sentence))
    template = "".join(words + (f"%{form or 's'}" if field else "") for words, field, form, _ in parts)
    columns = [values[field][rows].tolist() for _, field, _, _ in parts if field]
    return map(template.__mod__, zip(*columns, strict=True))


def _errors(pairs: Pairs, order: Indices) -> list[dict[str, Any]]:
    def ordered(values: Floats) -> list[float]:
        return np.append(values, np.nan)[np.minimum(order, len(values))].tolist()  # type: ignore[no-any-return]

    measured = map(ordered, (pairs.box_move, pairs.scores[1] - pairs.scores[0], 1 - pairs.mask_iou))
    return [
        {"box": box, "score": score, "mask": mask}
        if mask >= 0
        else {"box": box, "score": score}
        if box >= 0
        else {}
        for box, score, mask in zip(*measured, strict=True)
    ]
