"""The verdict on detections."""

from collections.abc import Mapping, Sequence

import numpy as np

from samesight.errors import SamesightError
from samesight.results.boxes import bounds, sizes
from samesight.results.ids import ImageId
from samesight.results.types import Detections, ImageInfo, Indices
from samesight.verdict.outcomes import HARMLESS, NONE, Outcomes, decide
from samesight.verdict.pairing import Pairs, Rules, Side
from samesight.verdict.statistics import Grouping
from samesight.verdict.suppression import Suppression
from samesight.verdict.tolerances import MOST_EXCUSED, SCALES, tolerances_for
from samesight.verdict.types import Finding, Outcome, Weighing
from samesight.verdict.weighing import Evidence
from samesight.verdict.words import class_name, count_of

# Boxes given as fractions of the image are judged as if it were this many pixels wide.
_NOMINAL_WIDTH = 640
_SIZE_GROUPS = ("small objects", "medium objects", "large objects")
_SHAPE_GROUPS = (
    "images of unknown shape",
    "portrait images",
    "landscape images",
    "square images",
    "images that their boxes show to be portraits",
)

_SENTENCES = {
    "missing": "{name} ({before:.3f}) is missing",
    "extra": "{name} ({after:.3f}) is extra",
    "other_class": "{name} ({before:.3f}) became {other} ({after:.3f})",
    "class_tie": "{name} ({before:.3f}) became {other} ({after:.3f}): the two were nearly tied",
    "moved": "{name} ({before:.3f}) moved by {box:.3g} px, and scores {after:.3f}",
    "nms_tie": "{name} ({before:.3f}) moved by {box:.3g} px at nearly the same score, as when NMS keeps a neighbour",
    "other_score": "{name} scores {after:.3f} in place of {before:.3f}",
    "other_mask": "{name} ({before:.3f}) has another mask, with an IoU of {mask_iou:.2f}",
    "threshold": "{name} crossed the score threshold, from {before:.3f} to {after:.3f}",
    "not_finite": "{name} has a box or score that is not finite in the {side}",
}
_CUTS = {"threshold": "the score threshold", "nms_overlap": "the NMS threshold", "top_k": "the top-k cut"}


def weigh_detections(
    images: Mapping[ImageId, tuple[Detections, Detections]],
    *,
    precision: str,
    min_score: float,
    boxes_only: bool,
    labels: Mapping[int, str],
    infos: Mapping[ImageId, ImageInfo],
) -> Weighing:
    keys = list(images)
    widths = {found.boxes.shape[1] for pair in images.values() for found in pair if len(found)} or {4}
    if len(widths) > 1:
        raise SamesightError(
            "some boxes are upright and some are rotated. Give five numbers for all, or four."
        )
    reference, candidate = (
        Side([pair[index] for pair in images.values()], not boxes_only, *widths) for index in (0, 1)
    )
    fractions = reference.finite.any() and np.abs(reference.boxes[reference.finite, :4]).max() <= 1.5
    rules = Rules(tolerances_for(precision), min_score, 1 / _NOMINAL_WIDTH if fractions else 1.0)
    pairs = Pairs(reference, candidate, rules)
    suppression = Suppression(pairs, rules)
    outcomes = decide(pairs, rules, suppression)
    with np.errstate(invalid="ignore", over="ignore"):
        side_length = np.sqrt(np.abs(sizes(outcomes.boxes).prod(axis=1))) / rules.pixel
    groupings = [
        Grouping(
            outcomes.label,
            lambda label: f"the class {labels[label]}" if label in labels else f"class {label}",
        ),
        Grouping(_shapes(keys, infos, reference)[outcomes.image], _SHAPE_GROUPS.__getitem__),
        Grouping(np.digitize(side_length, (32, 96)), _SIZE_GROUPS.__getitem__),
        Grouping(outcomes.image, lambda image: f"image {keys[image]}"),
    ]
    evidence = Evidence(pairs, outcomes, rules, groupings, SCALES[precision])
    weighing = Weighing("detection", _findings(keys, pairs, outcomes, labels), measures=evidence.measures())
    _conclude(weighing, evidence, pairs, outcomes, min_score)
    weighing.faults += suppression.faults()
    return weighing


def _conclude(
    weighing: Weighing, evidence: Evidence, pairs: Pairs, outcomes: Outcomes, min_score: float
) -> None:
    reference, candidate = pairs.sides
    broken = [int(np.sum(~side.finite)) for side in pairs.sides]
    if all(broken):
        weighing.doubts.append(
            "Both sides have boxes or scores that are not finite. Mend the reference first."
        )
        return
    if any(broken):
        side = "reference" if broken[0] else "candidate"
        weighing.faults.append(
            f"The {side} has {count_of(sum(broken), 'detection')} with NaN or infinite values."
        )
    if evidence.differs.any() and not (reference.counts.any() and candidate.counts.any()):
        weighing.faults.append(
            f"The {'candidate' if reference.counts.any() else 'reference'} found nothing at all."
        )
    weighing.faults += evidence.faults()
    excused = int(evidence.differs.sum())
    if not evidence.total:
        weighing.doubts.append(
            f"Neither side has a detection that scores {min_score:g}. Use other images, or lower --min-score."
        )
    elif (
        not outcomes.among("", "threshold")[: len(pairs.image)].any()
        or excused > MOST_EXCUSED * evidence.total
    ):
        weighing.doubts.append("Too few detections agree to tell rounding from a fault. Use more images.")
    elif excused and not weighing.faults:
        weighing.notes.append(
            f"Excused {count_of(excused, 'outlier')}: this much noise explains {weighing.measures['excusable']:,}."
        )
    if reference.has_masks and candidate.counts.any() and not candidate.has_masks:
        weighing.doubts.append(
            "The reference has masks and the candidate none. Pass --boxes-only if that is meant."
        )
    elif candidate.has_masks and reference.counts.any() and not reference.has_masks:
        weighing.notes.append("The reference has no masks, so the candidate's were not compared.")


def _shapes(keys: Sequence[ImageId], infos: Mapping[ImageId, ImageInfo], reference: Side) -> Indices:
    """Each image's index in `_SHAPE_GROUPS`, from its recorded size, a mask, or how far its boxes reach."""
    known = {
        int(image): mask["size"]
        for image, mask in zip(reference.image, reference.masks, strict=True)
        if isinstance(mask, dict)
    }
    known |= {image: [infos[key].height, infos[key].width] for image, key in enumerate(keys) if key in infos}
    reach = np.zeros((len(keys), 2))
    np.maximum.at(reach, reference.image[reference.finite], bounds(reference.boxes[reference.finite])[:, 2:])
    shapes = np.where(reach[:, 1] > reach[:, 0], 4, 0)
    for image, (height, width) in known.items():
        shapes[image] = 1 if height > width else 2 if height < width else 3
    return shapes


def _findings(
    keys: Sequence[ImageId], pairs: Pairs, outcomes: Outcomes, labels: Mapping[int, str]
) -> dict[ImageId, list[Finding]]:
    findings: dict[ImageId, list[Finding]] = {key: [] for key in keys}
    local = [
        np.where(rows == NONE, NONE, rows - side.starts[outcomes.image]).tolist()
        for rows, side in zip(outcomes.rows, pairs.sides, strict=True)
    ]
    measured = np.column_stack(
        [pairs.box_move, pairs.scores[1] - pairs.scores[0], 1 - pairs.mask_iou]
    ).tolist()
    columns = (outcomes.difference.tolist(), outcomes.image.tolist(), outcomes.label.tolist(), *local)
    rows = list(zip(*columns, strict=True))
    for index in np.argsort(-outcomes.score, kind="stable").tolist():
        difference, image, label, first, second = rows[index]
        errors = {}
        if index < len(measured):
            box, score, mask = measured[index]
            errors = {"box": box, "score": score} | ({"mask": mask} if mask >= 0 else {})
        outcome = (
            Outcome.BORDERLINE
            if difference in HARMLESS
            else Outcome.DIFFERS
            if difference
            else Outcome.AGREES
        )
        text = difference and _sentence(index, pairs, outcomes, labels)
        own_rows = (None if first == NONE else first, None if second == NONE else second)
        findings[keys[image]].append(Finding(outcome, difference, text, label, *own_rows, errors))
    return findings


def _sentence(index: int, pairs: Pairs, outcomes: Outcomes, labels: Mapping[int, str]) -> str:
    difference, score = outcomes.difference[index], outcomes.score[index]
    name = class_name(labels, int(outcomes.label[index]))
    if index >= len(pairs.image):
        side = "candidate" if outcomes.rows[0, index] == NONE else "reference"
        if difference in _CUTS:
            return f"{name} ({score:.3f}) is only in the {side}: it lies at {_CUTS[difference]}"
        return _SENTENCES[difference].format(name=name, before=score, after=score, side=side)
    return _SENTENCES[difference].format(
        name=name,
        other=class_name(labels, int(pairs.classes[1][index])),
        before=pairs.scores[0][index],
        after=pairs.scores[1][index],
        box=pairs.box_move[index],
        mask_iou=pairs.mask_iou[index],
    )
