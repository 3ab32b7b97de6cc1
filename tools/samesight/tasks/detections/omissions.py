"""Making up for what another tool's format leaves out, from the side that it is compared with."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core.class_ids import COCO_CATEGORY_IDS
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Omissions, Results
from samesight.core.tolerances import DEFAULT_MIN_SCORE, NOMINAL_SIDE
from samesight.core.words import count_of
from samesight.tasks.detections.boxes import bounds, iou
from samesight.tasks.detections.masks import Mask, bounding_box, decode, encode
from samesight.tasks.detections.result import Detections, edited, taken

_ONE_OBJECT = 0.5
"""The overlap from which two boxes are paired."""
_IN_ITS_PLACE = 0.8
# Among boxes in one place, as NMS leaves for several classes, this makes the class decide.
_CLASS_BONUS = 0.2
# An outline runs through the centres of the network's pixels, and so lies inside its mask. In pixels of
# an image of the nominal size, for a network of half that size.
_TRACING = 3
_MOST_PAIRED = 2000
_NOTHING = Detections([], [], [])
_ByImage = dict[ImageId, Detections]


def completed(reference: Results, candidate: Results) -> tuple[Results, Results]:
    sides = [reference, candidate]
    if not any(side.omissions for side in sides) or any(side.kind != Detections.kind for side in sides):
        return reference, candidate
    omissions = [side.omissions or Omissions() for side in sides]
    sides = [_sized(reference, candidate), _sized(candidate, reference)]
    for own, other in ((0, 1), (1, 0)):
        if omissions[own].class_base and not omissions[other].class_base:
            sides[own] = _renumbered(sides[own], sides[other])
        if omissions[own].holes:
            sides[other] = _without_holes(sides[other])
    for own, left_out in enumerate(omissions):
        # What is borrowed shows no noise, and so the tolerances come out too tight.
        if (left_out.scores or left_out.boxes) and _lie_alike(sides[own], sides[1 - own], left_out.boxes):
            lacking = f"{sides[own].name} has no {'boxes' if left_out.boxes else 'scores'}"
            doubt = f"Some detections differ, and {lacking} to measure rounding by. Write COCO results."
            sides[own] = replace(sides[own], rough=doubt)
    # If both lack something, one borrows it.
    for lacks, change in (([x.boxes for x in omissions], _boxed), ([x.scores for x in omissions], _scored)):
        if any(lacks):
            own = int(lacks[1])
            sides[own], sides[1 - own] = change(sides[own], sides[1 - own])
    return replace(sides[0], omissions=None), replace(sides[1], omissions=None)


def _lie_alike(own: Results, other: Results, by_masks: bool) -> bool:
    """Whether half of the other side's confident detections are in about their place on this one."""
    mine = _held(own)
    theirs = {key: taken(found, found.scores >= DEFAULT_MIN_SCORE) for key, found in _held(other).items()}
    if by_masks:
        theirs = {key: edited(found, boxes=_mask_bounds(found)) for key, found in theirs.items()}
    close = sum(len(_pairs(mine[key], theirs[key], _IN_ITS_PLACE)[0]) for key in mine.keys() & theirs.keys())
    return 2 * close >= min(sum(map(len, side.values())) for side in (mine, theirs))


def _held(side: Results) -> _ByImage:
    return {key: found for key, found in side.by_image.items() if isinstance(found, Detections)}


def _sized(own: Results, other: Results) -> Results:
    if not own.omissions:
        return own
    notes = list(own.notes)
    if not own.lists_every_image and (absent := len(other.by_image.keys() - own.by_image.keys())):
        notes.append(f"{own.name} has nothing for {count_of(absent, 'image')}, which means no detections.")
    if (read := own.omissions.sizes) is None:
        return replace(own, notes=notes)
    by_image = dict(own.by_image)
    for key in own.by_image.keys() - own.images.keys():
        if info := _size(other, key):
            by_image[key] = read(key, (info.width, info.height))
        elif other.omissions and other.omissions.sizes:
            notes.append(
                f"No side gives the images' sizes, so they were taken for {NOMINAL_SIDE} pixels square."
            )
        elif key in other.by_image:
            raise SamesightError(
                f"{own.name} is in fractions of the image, and neither side gives the size of image {key}. "
                "Put the images beside its files, or run `samesight check MODEL IMAGES --against` on it."
            )
    return replace(own, by_image=by_image, notes=list(dict.fromkeys(notes)))


def _size(side: Results, key: ImageId) -> ImageInfo | None:
    if key in side.images:
        return side.images[key]
    masks = getattr(side.by_image.get(key), "masks", None) or ()
    return next((ImageInfo(x["size"][1], x["size"][0]) for x in masks if isinstance(x, dict)), None)


def _pairs(first: Detections, second: Detections, least: float = _ONE_OBJECT) -> tuple[Indices, Indices]:
    # Only now, so that other formats do not wait for SciPy.
    from scipy.optimize import linear_sum_assignment

    # Or a pixel would part small boxes.
    slack = np.array([-1, -1, 1, 1]) * _TRACING
    if not (len(first) and len(second)):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if max(len(first), len(second)) > _MOST_PAIRED:
        raise SamesightError(
            f"an image has over {_MOST_PAIRED:,} detections, too many to pair in this format. Write COCO results."
        )
    with np.errstate(all="ignore"):
        overlap = np.nan_to_num(
            iou((bounds(first.boxes) + slack)[:, None], bounds(second.boxes) + slack), posinf=0
        )
    near = overlap >= least
    # Cubed, so that two poor pairs do not outweigh one exact pair.
    worth = near * (overlap**3 + _CLASS_BONUS * (first.classes[:, None] == second.classes))
    if (first.scores != 1).any():
        worth += near * np.nan_to_num(1 - np.abs(first.scores[:, None] - second.scores)).clip(0, 1)
    rows, columns = linear_sum_assignment(worth, maximize=True)
    return rows[near[rows, columns]], columns[near[rows, columns]]


def _paired(own: _ByImage, other: _ByImage) -> Iterator[tuple[ImageId, Indices, Indices]]:
    return ((key, *_pairs(found, other[key])) for key, found in own.items() if key in other)


def _renumbered(own: Results, other: Results) -> Results:
    """Ultralytics' `val` counts classes from 1, or on COCO's own images gives COCO's ids, and does not say which.

    Ids that are just 1 higher than the other side's are never left as they are, or a port with that fault would pass.
    """
    mine, theirs = _held(own), _held(other)
    ids = {label for found in mine.values() for label in found.classes.tolist()}
    tables = {"count from 1, and were lowered by 1": {label: label - 1 for label in ids}}
    if ids <= set(COCO_CATEGORY_IDS):
        indices = {label: COCO_CATEGORY_IDS.index(label) for label in ids}
        tables["are COCO's, and were turned into 0 to 79"] = indices
        if max(ids, default=0) > len(COCO_CATEGORY_IDS):
            tables["are COCO's, and were kept"] = {label: label for label in ids}
    seen = [
        pair
        for key, rows, columns in _paired(mine, theirs)
        for pair in zip(mine[key].classes[rows].tolist(), theirs[key].classes[columns].tolist(), strict=True)
    ]
    words, table = max(tables.items(), key=lambda option: sum(option[1][a] == b for a, b in seen))
    by_image = {
        key: edited(found, classes=np.array([table[x] for x in found.classes.tolist()], np.int64))
        for key, found in mine.items()
    }
    note = f"{own.name} was taken for Ultralytics' `val`, whose category ids {words}."
    return replace(own, by_image=by_image, notes=[*own.notes, note])


def _without_holes(side: Results) -> Results:
    by_image = {
        key: edited(found, masks=found.masks and list(map(_filled, found.masks)))
        for key, found in _held(side).items()
    }
    note = "Outlines hold no holes, so those in the other side's masks were filled."
    return replace(side, by_image=by_image, notes=[*side.notes, note]) if _has_runs(by_image) else side


def _has_runs(by_image: _ByImage) -> bool:
    return any(isinstance(mask, dict) for found in by_image.values() for mask in found.masks or ())


def _filled(mask: Mask | None) -> Mask | None:
    from scipy.ndimage import binary_fill_holes

    if not isinstance(mask, dict):
        return mask
    left, top, width, height = map(int, bounding_box(mask))
    inside, window = decode(mask), np.s_[top : top + height, left : left + width]
    inside[window] = binary_fill_holes(inside[window])
    return encode(inside)


def _mask_bounds(found: Detections) -> Floats:
    boxes = bounds(found.boxes).copy()
    for row, mask in enumerate(found.masks or ()):
        if mask:
            left, top, width, height = bounding_box(mask)
            boxes[row] = left, top, left + width, top + height
    return boxes


def _boxed(own: Results, other: Results) -> tuple[Results, Results]:
    """An outline's bounds are not the network's box, so it takes that of its partner, unless most lie elsewhere."""
    mine, theirs = _held(own), _held(other)
    around = {key: edited(found, boxes=_mask_bounds(found)) for key, found in theirs.items()}
    has_masks = any(found.masks for found in theirs.values())
    gaps, borrowed = [np.empty((0, 4))], dict(mine)
    for key, rows, columns in _paired(mine, around):
        info = _size(other, key) or _size(own, key)
        pixel = max(1, max(info.width, info.height) / NOMINAL_SIDE) if info else 1
        gaps.append((mine[key].boxes[rows] - around[key].boxes[columns]) / pixel)
        boxes = mine[key].boxes.copy()
        boxes[rows] = bounds(theirs[key].boxes)[columns]
        borrowed[key] = edited(mine[key], boxes=boxes)
    every = np.vstack(gaps)
    if not has_masks:
        doubt = (
            f"{own.name} has outlines and no boxes, and {other.name} no masks. Write the same on both sides."
        )
        return replace(own, by_image=borrowed, doubts=[*own.doubts, doubt]), other
    if len(every) and np.abs(np.median(every, axis=0)).max() <= _TRACING:
        note = f"{own.name} has outlines and no boxes, so only the masks were compared."
        return replace(own, by_image=borrowed, notes=[*own.notes, note]), other
    note = f"{own.name} has outlines and no boxes, so the bounds of both sides' masks stand for the boxes."
    return replace(own, notes=[*own.notes, note]), replace(other, by_image=around)


def _scored(own: Results, other: Results) -> tuple[Results, Results]:
    """Its threshold is unknown too, so a box on one side alone shows nothing, unless most boxes are alone."""
    mine, theirs = _held(own), _held(other)
    pairs = {key: (rows, columns) for key, rows, columns in _paired(mine, theirs)}
    total, paired = sum(map(len, mine.values())), sum(len(rows) for rows, _ in pairs.values())
    doubt = f"{own.name} has no scores, so no score or threshold was compared. Write them, as save_conf=True does."
    if 2 * paired >= min(total, sum(map(len, theirs.values()))):
        kept = {key: taken(theirs[key], columns) for key, (_, columns) in pairs.items()}
        scored = {
            key: edited(taken(mine[key], rows), scores=kept[key].scores) for key, (rows, _) in pairs.items()
        }
        mine, theirs = dict.fromkeys(mine, _NOTHING) | scored, dict.fromkeys(theirs, _NOTHING) | kept
        note = f"Only those of its detections that both sides have were compared: {paired:,} of {total:,}."
    else:
        theirs = _best(theirs, total)
        note = f"Its {count_of(total, 'detection')} were compared with the best of {other.name}."
    return (
        replace(own, by_image=mine, notes=[*own.notes, note], doubts=[*own.doubts, doubt]),
        replace(other, by_image=theirs),
    )


def _best(by_image: Mapping[ImageId, Detections], count: int) -> _ByImage:
    """So many in all, each with a score of 1."""
    least = np.sort(np.nan_to_num(np.concatenate([found.scores for found in by_image.values()])))[-count:][0]
    kept = {key: taken(found, ~(found.scores < least)) for key, found in by_image.items()}
    return {key: edited(found, scores=found.scores * 0 + 1) for key, found in kept.items()}
