"""The verdict on detections."""

from collections.abc import Mapping, Sequence

import numpy as np

from samesight.base.arrays import Indices
from samesight.base.errors import SamesightError
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.statistics import Grouping
from samesight.core.tolerances import MOST_EXCUSED, SCALES, tolerances_for
from samesight.core.words import count_of
from samesight.tasks.detections.boxes import bounds, sizes
from samesight.tasks.detections.judging.evidence import Evidence
from samesight.tasks.detections.judging.findings import DetectionFindings
from samesight.tasks.detections.judging.outcomes import Outcomes, decide
from samesight.tasks.detections.judging.pairing import Pairs, Rules, Side
from samesight.tasks.detections.judging.suppression import Suppression
from samesight.tasks.detections.result import Detections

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
    weighing = Weighing(
        "detection", DetectionFindings(keys, pairs, outcomes, labels), measures=evidence.measures()
    )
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
            "Both sides have boxes or scores that are not finite. Fix the reference first."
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
        image: mask["size"]
        for image, mask in zip(reference.image.tolist(), reference.masks, strict=True)
        if isinstance(mask, dict)
    }
    known |= {image: [infos[key].height, infos[key].width] for image, key in enumerate(keys) if key in infos}
    reach, images = np.zeros((2, len(keys))), reference.image[reference.finite]
    for own, edges in zip(reach, bounds(reference.boxes[reference.finite]).T[2:], strict=True):
        np.maximum.at(own, images, edges)
    shapes = np.where(reach[1] > reach[0], 4, 0)
    for image, (height, width) in known.items():
        shapes[image] = 1 if height > width else 2 if height < width else 3
    return shapes
