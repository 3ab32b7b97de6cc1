"""The verdict on detections."""

from collections.abc import Mapping, Sequence

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.statistics import Grouping
from samesight.core.task import Comparison
from samesight.core.tolerances import MOST_EXCUSED, NOMINAL_SIDE
from samesight.core.words import count_of
from samesight.tasks.detections.boxes import bounds
from samesight.tasks.detections.judging.biases import Biases
from samesight.tasks.detections.judging.evidence import Evidence, lie_on_a_grid
from samesight.tasks.detections.judging.findings import DetectionFindings
from samesight.tasks.detections.judging.letterbox_gain import with_one_convention
from samesight.tasks.detections.judging.loss import expected_precision
from samesight.tasks.detections.judging.outcomes import Outcomes, decide
from samesight.tasks.detections.judging.pairing import Pairs, Rules, Side
from samesight.tasks.detections.judging.samples import SIZE_GROUPS, Samples, scenes_of_detections, size_groups
from samesight.tasks.detections.judging.scatter import Scatter
from samesight.tasks.detections.judging.suppression import Suppression
from samesight.tasks.detections.result import Detections, edited

Images = Mapping[ImageId, tuple[Detections, Detections]]
_SHAPE_GROUPS = (
    "images of unknown shape",
    "portrait images",
    "landscape images",
    "square images",
    "images that their boxes show to be portraits",
)


def weigh_detections(images: Images, comparison: Comparison) -> Weighing:
    keys, labels = list(images), comparison.labels
    sides, shapes = _gathered(images, comparison)
    largest = max(np.abs(side.boxes[side.finite, :4]).max(initial=0) for side in sides)
    # Boxes given as fractions of the image are judged as if it had the nominal size.
    pixel = 1 / NOMINAL_SIDE if 0 < largest <= 1.5 else 1.0
    pairs = Pairs(*sides, comparison.min_score, pixel)
    pairs.boxes = with_one_convention(pairs, shapes)
    scenes = scenes_of_detections(keys, comparison.images, sides, pixel)
    scatter = Scatter(pairs, scenes[pairs.image] == pairs.image, comparison.noise, pixel)
    rules = Rules(scatter.tolerances, comparison.min_score, pixel)
    if all(side.has_masks for side in sides):
        pairs.measure_masks(images.values(), rules.tolerances)
    suppression = Suppression(pairs, rules)
    outcomes = decide(pairs, rules, suppression, scatter.clipped)
    groupings = [
        Grouping(
            np.append(np.minimum(*pairs.classes), outcomes.label[len(pairs.image) :]),
            lambda label: f"the class {labels[label]}" if label in labels else f"class {label}",
        ),
        Grouping(_shape_groups(shapes, sides)[outcomes.image], _SHAPE_GROUPS.__getitem__),
        Grouping(size_groups(outcomes.boxes, pixel), SIZE_GROUPS.__getitem__),
        Grouping(scenes[outcomes.image], lambda image: f"image {keys[image]}"),
    ]
    samples = Samples(outcomes, scenes, groupings, pixel, scatter.is_noisy)
    evidence, biases = (
        Evidence(pairs, outcomes, rules, scatter, samples),
        Biases(pairs, rules, scatter, samples),
    )
    weighing = Weighing("detection", DetectionFindings(keys, pairs, outcomes, labels))
    weighing.measures = {"noise": scatter.size, **evidence.measures(), **_medians(pairs, biases)}
    faults = [*evidence.faults(), *biases.faults(), *suppression.faults(scenes, scatter.is_noisy)]
    _conclude(weighing, faults, evidence, pairs, outcomes, comparison.min_score)
    if scatter.needs_a_quantiser and not any(lie_on_a_grid(side.scores) for side in sides):
        weighing.doubts.append(
            "The boxes differ as much as only int8 or a fault makes them, and no side shows int8's steps. "
            "Give --precision."
        )
    if scatter.clipped.any():
        top = np.median(np.minimum(*pairs.scores)[scatter.clipped])
        weighing.notes.append(
            f"{scatter.clipped.sum():,} scores stop at about {top:.2f}, as when a calibrated range is too narrow."
            " Calibrate on images with confident detections."
        )
    if comparison.wants_loss and evidence.total:
        weighing.credit, notes = expected_precision(pairs, scenes, rules, labels)
        weighing.notes += notes
    if len(distinct := np.unique(samples.scene)) < (shown := len(np.unique(outcomes.image))):
        weighing.notes.append(
            f"Near-copies count as one, which leaves {len(distinct):,} of {shown:,} images."
        )
    return weighing


def _gathered(images: Images, comparison: Comparison) -> tuple[tuple[Side, Side], Floats]:
    """Both sides, and each image's width and height from its record or a mask; else NaN."""
    bare: tuple[list[Detections], ...] = ([], [])
    has_masks, shapes = [False, False], np.full((len(images), 2), np.nan)
    for image, (key, pair) in enumerate(images.items()):
        for index, found in enumerate(pair):
            masks = [] if comparison.boxes_only else [mask for mask in found.masks or () if mask is not None]
            has_masks[index] |= bool(masks)
            shapes[image] = masks[0]["size"][::-1] if masks and isinstance(masks[0], dict) else shapes[image]
            bare[index].append(edited(found, masks=None) if found.masks else found)
        if info := comparison.images.get(key):
            shapes[image] = info.width, info.height
    widths = {found.boxes.shape[1] for side in bare for found in side if len(found)} or {4}
    if len(widths) > 1:
        raise SamesightError(
            "some boxes are upright and some are rotated. Give five numbers for all, or four."
        )
    first, second = (Side(own, min(widths), masked) for own, masked in zip(bare, has_masks, strict=True))
    return (first, second), shapes


def _medians(pairs: Pairs, biases: Biases) -> dict[str, float]:
    if not pairs.comparable.any():
        return {}
    return {
        "median_box_error": float(np.median(pairs.box_move[pairs.comparable])),
        "median_score_error": float(np.median(np.abs(np.subtract(*pairs.scores))[pairs.comparable])),
        "detectable_shift": biases.detectable_shift(),
    }


def _conclude(
    weighing: Weighing,
    faults: list[str],
    evidence: Evidence,
    pairs: Pairs,
    outcomes: Outcomes,
    min_score: float,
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
    weighing.faults += faults
    excused = int(evidence.differs.sum())
    if not evidence.total:
        weighing.doubts.append(
            f"Neither side has a detection that scores {min_score:g}. Use other images, or lower --min-score."
        )
    elif (
        not outcomes.among("", "threshold")[: len(pairs.image)].any()
        or excused > max(MOST_EXCUSED, evidence.outlier_rate) * evidence.total
    ):
        weighing.doubts.append(
            "Too few detections agree to tell rounding from a fault. Use twice as many images."
        )
    elif excused and not weighing.faults:
        weighing.notes.append(f"Excused {count_of(excused, 'outlier')}, which this much noise explains.")
    if reference.has_masks and candidate.counts.any() and not candidate.has_masks:
        weighing.doubts.append(
            "The reference has masks and the candidate none. Pass --boxes-only if that is meant."
        )
    elif candidate.has_masks and reference.counts.any() and not reference.has_masks:
        weighing.notes.append("The reference has no masks, so the candidate's were not compared.")


def _shape_groups(shapes: Floats, sides: Sequence[Side]) -> Indices:
    """Each image's index in `_SHAPE_GROUPS`, from its size or else from how far its boxes reach."""
    reach = np.zeros((2, len(shapes)))
    for side in sides:
        for own, edges in zip(reach, bounds(side.boxes[side.finite]).T[2:], strict=True):
            np.maximum.at(own, side.image[side.finite], edges)
    width, height = shapes.T
    return np.select([height > width, height < width, height == width, reach[1] > reach[0]], [1, 2, 3, 4], 0)
