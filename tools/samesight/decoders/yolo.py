"""YOLO's heads, whose boxes are decoded already. `yolo_tables` has their layouts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders import yolo_tables as tables
from samesight.decoders.base import DETECTORS, Decoder, Outputs, beside, in_any_order
from samesight.decoders.cells import is_in_place
from samesight.decoders.scores import best_first, class_ids
from samesight.decoders.suppression import (
    USUAL_NMS_IOU,
    YOLO_NMS_IOU,
    Proposals,
    best_classes,
    nms,
    survivors,
)
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings
from samesight.tasks.detections import masks
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.result import RECORDED_FROM, Detections

_ROTATED_BOX = [0, 1, 2, 3, -1]


def decode(decoder: str, outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    table, prototypes = tables.split(outputs, placement.input)
    final = tables.is_final(decoder, table.shape, placement.input)
    rows = table.T if tables.is_transposed(decoder, table.shape, placement.input) else table
    end, width = rows.shape[1] - tables.mixes_in(prototypes) - (decoder == "yolo-obb"), 0
    if decoder == "yolo-pose":
        end, width = tables.point_columns(rows, final, settings)
    if final:
        best = best_first(rows[:, 4])
        # DeepStream's exports have such a row for each anchor.
        if decoder == "yolo-end2end" and is_in_place(rows, placement.input):
            best = best[
                nms(rows[best, :4], rows[best, 5], settings.nms_iou or YOLO_NMS_IOU, settings.max_detections)
            ]
        best = best[: settings.max_detections]
        # int8 does not hold a class's number exactly.
        rows, found = rows[best], Proposals(best, rows[best, 4], class_ids(rows[best, 5]).round())
    else:
        rows, found = _suppressed(decoder, rows, end, settings)
    if decoder == "yolo-obb":
        turned = placement.rotated_to_image(rows[:, _ROTATED_BOX].astype(np.float64))
        return Detections(turned, found.scores, found.classes)
    corners = rows[:, :4] if final else from_centres(rows[:, :4])
    boxes = placement.boxes_to_image(corners.astype(np.float64), clip=True)
    points = rows[:, end:].reshape(len(rows), (rows.shape[1] - end) // width, width) if width else None
    return Detections(
        boxes,
        found.scores,
        found.classes,
        None if prototypes is None else _masks(rows[:, end:], boxes, prototypes, placement),
        None if points is None else placement.points_to_image(points, clip=True),
    )


def _suppressed(decoder: str, rows: Array, end: int, settings: Settings) -> tuple[Array, Proposals]:
    """end: the column after the last class."""
    start = 5 if decoder == "yolov5" else 4
    if end <= start:
        raise SamesightError(
            f"rows of {rows.shape[1]} numbers leave none for YOLO's classes. Try another --decoder."
        )
    if decoder == "yolov5":
        rows = rows[~(rows[:, 4] < RECORDED_FROM)]
    found = best_classes(rows[:, 5:end] * rows[:, 4:5] if decoder == "yolov5" else rows[:, 4:end], settings)
    boxes = rows[found.rows][:, _ROTATED_BOX] if decoder == "yolo-obb" else from_centres(rows[found.rows, :4])
    found = found.take(
        survivors(found, boxes, settings, USUAL_NMS_IOU if decoder == "yolov5" else YOLO_NMS_IOU)
    )
    return rows[found.rows], found


def _masks(mixes: Array, boxes: Array, prototypes: Array, placement: Placement) -> list[masks.Rle]:
    xs, ys = placement.pixel_centres(prototypes[0])
    encoded = []
    for mix, box in zip(mixes, np.ceil(np.nan_to_num(boxes, posinf=0, neginf=0)), strict=True):
        left, top, right, bottom = box.astype(int)
        inside = np.zeros(placement.image[::-1], bool, order="F")
        inside[top:bottom, left:right] = (
            sample(np.tensordot(mix, prototypes, 1), xs[left:right], ys[top:bottom]) > 0
        )
        encoded.append(masks.encode(inside))
    return encoded


def _fits_end_to_end(outputs: Outputs) -> bool:
    mixes = {0, *(length for values in outputs.values() if values.ndim == 4 for length in values.shape[1::2])}
    return tables.fits(outputs) and any(x.ndim == 3 and x.shape[2] - 6 in mixes for x in outputs.values())


def _unless_final(outputs: Outputs) -> Outputs:
    """A list of detections, which is sorted by score, changes its order. The result has all that it holds."""
    lists = [
        x for x in outputs.values() if x.ndim == 3 and x.shape[2] > 5 and not (np.diff(x[0, :, 4]) > 0).any()
    ]
    return in_any_order(beside(outputs, lists[0])) if lists else outputs


def beside_the_list(outputs: Outputs) -> Outputs:
    lists = [values for values in outputs.values() if values.ndim == 3 and values.shape[2] > 5]
    return in_any_order(
        beside(outputs, min(lists, key=lambda table: (table[0, :, 5] % 1 > 0).any(), default=None))
    )


def _decoder(
    name: str, family: str, raw: Callable[[Outputs], Outputs], fits: Callable[[Outputs], bool] = tables.fits
) -> Decoder:
    def recognises(outputs: Outputs, placement: Placement, _: Settings) -> bool:
        return tables.head_of(outputs, placement.input) == name

    return Decoder(fits, partial(decode, name), recognises, family, raw, partial(tables.arranged, name))


V5 = _decoder("yolov5", DETECTORS, dict)
V8 = _decoder("yolov8", DETECTORS, dict)
END_TO_END = _decoder("yolo-end2end", DETECTORS, beside_the_list, _fits_end_to_end)
ROTATED = _decoder("yolo-obb", "", _unless_final)
POSE = _decoder("yolo-pose", "", _unless_final)
