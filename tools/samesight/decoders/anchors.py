"""Heads that give a table of boxes (1, N, 4) and one of class scores (1, N, C), and leave NMS to the caller.

The boxes are corners, a YOLO's centres and sizes, or offsets from prior boxes.
A face detector may add five points, (1, N, 10).
"""

from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders.base import DETECTORS, Decoder, Outputs
from samesight.decoders.cells import is_in_place, strides_of
from samesight.decoders.priors import Priors, published_priors
from samesight.decoders.scores import LARGEST_FRACTION, are_corners, are_scores, sigmoid, softmax
from samesight.decoders.suppression import (
    USUAL_NMS_IOU,
    YOLO_NMS_IOU,
    Proposals,
    best_classes,
    every_class,
    suppressed,
)
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.result import Detections

_CENTRE_VARIANCE, _SIZE_VARIANCE = 0.1, 0.2
# Fewer rows than this are a transformer's queries, or a list that NMS has left.
_FEWEST_ANCHORS = 1000
_POINT_COLUMNS = 10


class _Tables(NamedTuple):
    boxes: Array
    scores: Array
    points: Array | None = None


def _split(outputs: Outputs) -> _Tables | None:
    if len(outputs) not in (2, 3) or any(
        values.ndim != 3 or len(values) != 1 or values.dtype.kind != "f" or not values.size
        for values in outputs.values()
    ):
        return None
    tables = {name: x[0] if x.shape[1] >= x.shape[2] else x[0].T for name, x in outputs.items()}
    # With four classes, only the names tell the two apart.
    names = sorted(
        tables,
        key=lambda name: (
            tables[name].shape[1] != 4,
            not any(x in name.lower() for x in ("box", "loc", "reg")),
        ),
    )
    boxes, *others = (tables[name] for name in names)
    others.sort(key=lambda table: table.shape[1])
    widths = [table.shape[1] for table in (boxes, *others[1:])]
    whole = all(len(table) == len(boxes) for table in others) and widths in ([4], [4, _POINT_COLUMNS])
    return _Tables(boxes, *others) if whole else None


def _tables(outputs: Outputs) -> _Tables:
    tables = _split(outputs)
    assert tables is not None
    return tables


def _priors(tables: _Tables, placement: Placement, settings: Settings) -> Priors | None:
    if len(settings.priors) == len(tables.boxes):
        return Priors("own", np.array(settings.priors), USUAL_NMS_IOU)
    return (
        None
        if settings.priors
        else published_priors(placement.input, len(tables.boxes), tables.points is not None)
    )


def _proposals(scores: Array, priors: Priors | None) -> Proposals:
    """A class is its column's number. TensorFlow's own NMS counts from the first after the background."""
    given = are_scores(scores).all()
    if priors and priors.family == "tensorflow":
        return every_class((scores if given else sigmoid(scores))[:, 1:])
    if not given:
        # A background's logit is high for most anchors. Without one, they all are low.
        has_background = scores.shape[1] > 1 and np.nanmedian(scores.max(axis=1)) > 0
        scores = softmax(scores) if has_background else sigmoid(scores)
    usual = np.nanmedian(scores[:: len(scores) // 100 + 1], axis=0)
    return every_class(np.where(usual > 0.5, 0, scores) if scores.shape[1] > 1 else scores)


def _decode_boxes(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    tables = _tables(outputs)
    priors = _priors(tables, placement, settings)
    # A YOLO that was cut before its last step is decoded as the whole one is.
    is_yolo = not priors and bool(strides_of(placement.input, len(tables.boxes)))
    if is_yolo:
        found = best_classes(
            tables.scores if are_scores(tables.scores).all() else sigmoid(tables.scores), settings
        )
    else:
        found = _proposals(tables.scores, priors)
    unit = placement.input if np.nanmedian(np.abs(tables.boxes)) < LARGEST_FRACTION else (1, 1)
    boxes = tables.boxes[found.rows] * np.tile(unit, 2)
    boxes = from_centres(boxes) if is_yolo and not are_corners(tables.boxes) else boxes
    points = None if tables.points is None else tables.points[found.rows].reshape(-1, 5, 2) * unit
    overlap = priors.nms_iou if priors else YOLO_NMS_IOU if is_yolo else USUAL_NMS_IOU
    return suppressed(found, boxes, placement, settings, overlap, points=points, clip=is_yolo)


def _decode_offsets(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    tables = _tables(outputs)
    priors = _priors(tables, placement, settings)
    if priors is None:
        raise SamesightError(
            f"the model has {len(tables.boxes):,} priors at {placement.input}, and "
            + (
                f"--priors has {len(settings.priors):,}. Check the file."
                if settings.priors
                else "no known SSD has. Give them with --priors."
            )
        )
    found = _proposals(tables.scores, priors)
    centres, sizes = np.hsplit(priors.boxes[found.rows] * np.tile(placement.input, 2), 2)
    offsets = tables.boxes[found.rows][:, [1, 0, 3, 2] if priors.family == "tensorflow" else slice(4)]
    boxes = np.hstack(
        [centres + _CENTRE_VARIANCE * offsets[:, :2] * sizes, sizes * np.exp(_SIZE_VARIANCE * offsets[:, 2:])]
    )
    points = tables.points
    if points is not None:
        points = centres[:, None] + _CENTRE_VARIANCE * points[found.rows].reshape(-1, 5, 2) * sizes[:, None]
    return suppressed(found, from_centres(boxes), placement, settings, priors.nms_iou, points=points)


def _has_boxes(outputs: Outputs, placement: Placement, _: Settings) -> bool:
    tables = _split(outputs)
    return tables is not None and (
        is_in_place(tables.boxes, placement.input)
        or (len(tables.boxes) >= _FEWEST_ANCHORS and are_corners(tables.boxes))
    )


def _has_offsets(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    tables = _split(outputs)
    return bool(
        tables
        and (tables.boxes < 0).any()
        and not are_corners(tables.boxes)
        and _priors(tables, placement, settings)
    )


BOXES = Decoder(lambda outputs: bool(_split(outputs)), _decode_boxes, _has_boxes, DETECTORS, dict)
OFFSETS = Decoder(BOXES.fits, _decode_offsets, _has_offsets, DETECTORS, dict)
