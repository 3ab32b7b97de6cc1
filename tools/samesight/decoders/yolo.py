"""YOLO's exports. All boxes are in the input's pixels.

v5:          (1, anchors, 4 + 1 + classes + M)   centre and size, objectness, class scores
v8 and 11:   (1, 4 + classes + M, anchors)       centre and size, class scores
end-to-end:  (1, rows, 6 + M)                    corners, score, class
OBB:         (1, 4 + classes + 1, anchors)       centre and size, class scores, angle
  or:        (1, rows, 7)                        centre and size, score, class, angle

With masks there is a second output of M prototypes, (1, M, height, width), which each row's last M numbers mix.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from samesight.base.arrays import Array, Indices
from samesight.base.errors import SamesightError
from samesight.decoders.base import Decoder, shown_whole
from samesight.decoders.scores import best_first, check_label_count, class_ids
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings, Size
from samesight.tasks.detections import masks
from samesight.tasks.detections.boxes import from_centres, iou
from samesight.tasks.detections.result import Detections

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_V5_ANCHORS_PER_CELL = 3
# The defaults of their makers' own prediction code.
_V5_NMS_IOU, _V8_NMS_IOU = 0.45, 0.7
_MOST_BEFORE_NMS = 30_000
_ROTATED_BOX = [0, 1, 2, 3, -1]


def grid_family(shapes: Sequence[tuple[int | None, ...]], size: Size) -> str | None:
    """The decoder, if the first output has one row for each anchor of a YOLO at this size."""
    table = next((shape for shape in shapes if len(shape) == 3), None)
    if table is None or min(table[1] or 0, table[2] or 0) < 5:
        return None
    cells = {
        sum(size.width * size.height // step**2 for step in strides)
        for strides in _STRIDES
        if size.width % strides[-1] == size.height % strides[-1] == 0
    }
    if table[1] in {count * _V5_ANCHORS_PER_CELL for count in cells}:
        return "yolov5"
    return "yolov8" if table[2] in cells or table[1] in cells else None


def _is_table(values: Array) -> bool:
    return values.ndim == 3 and len(values) == 1 and values.dtype.kind == "f"


def _split(outputs: Mapping[str, Array]) -> tuple[Array, Array | None]:
    table = next(values[0] for values in outputs.values() if _is_table(values))
    # A torch module also returns the heads' feature maps, so prototypes are known by being the only other output.
    others = [values for values in outputs.values() if values.ndim == 4]
    return table.astype(np.float32, copy=False), others[0][0].astype(np.float32) if len(others) == 1 else None


def fits(outputs: Mapping[str, Array]) -> bool:
    return any(map(_is_table, outputs.values()))


def fits_end_to_end(outputs: Mapping[str, Array]) -> bool:
    if not fits(outputs):
        return False
    table, prototypes = _split(outputs)
    return bool(table.shape[1] == 6 + _count(prototypes))


def looks_end_to_end(outputs: Mapping[str, Array]) -> bool:
    if not fits_end_to_end(outputs):
        return False
    classes = _split(outputs)[0][:, 5]
    return not (np.floor(classes) < classes).any()


def decode_v5(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    table, prototypes = _split(outputs)
    scores = _class_scores(table, 5, prototypes) * table[:, 4:5]
    return suppress(table, scores, prototypes, placement, settings, _V5_NMS_IOU)


def decode_v8(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    table, prototypes = _split(outputs)
    table = table if _has_anchors_first(table.shape, placement.input) else table.T
    scores = _class_scores(table, 4, prototypes)
    return suppress(table, scores, prototypes, placement, settings, _V8_NMS_IOU)


def decode_end_to_end(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    table, prototypes = _split(outputs)
    kept = table[best_first(table[:, 4], settings.max_detections)]
    return _detections(kept, kept[:, :4], kept[:, 4], class_ids(kept[:, 5]), prototypes, placement)


def decode_rotated(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    table = _split(outputs)[0]
    anchors_first = _has_anchors_first(table.shape, placement.input)
    if table.shape[1] == 7 and not anchors_first:
        kept = table[best_first(table[:, 4], settings.max_detections)]
        scores, classes = kept[:, 4], class_ids(kept[:, 5])
    else:
        table = table if anchors_first else table.T
        class_scores = _class_scores(table[:, :-1], 4, None)
        overlap = settings.nms_iou or _V8_NMS_IOU
        rows, scores, classes = _survivors(
            table[:, _ROTATED_BOX], class_scores, overlap, settings.max_detections
        )
        kept = table[rows]
    return Detections(placement.rotated_to_image(kept[:, _ROTATED_BOX].astype(np.float64)), scores, classes)


def box_units(decoder: str, shape: Sequence[int], size: Size) -> Array:
    """Factors for a table of this shape, (1, _, _), that turn boxes in fractions of the input into pixels."""
    by_rows = decoder in ("yolov5", "yolo-end2end") or (decoder == "yolo-obb" and shape[2] == 7)
    axis = 2 if by_rows or _has_anchors_first(shape[1:], size) else 1
    units = np.ones(shape[axis], np.float32)
    units[:4] = np.tile(size, 2)[: len(units)]
    return units if axis == 2 else units[:, None]


def _has_anchors_first(shape: Sequence[int], size: Size) -> bool:
    """Some converters put them so. They show it by their number."""
    return bool(grid_family([(1, shape[0], 5)], size)) and not grid_family([(1, 5, shape[1])], size)


def _count(prototypes: Array | None) -> int:
    return 0 if prototypes is None else len(prototypes)


def _class_scores(table: Array, start: int, prototypes: Array | None) -> Array:
    end = table.shape[1] - _count(prototypes)
    if end <= start:
        raise SamesightError(
            f"rows of {table.shape[1]} numbers leave none for YOLO's classes. Try another --decoder."
        )
    return table[:, start:end]


def suppress(
    table: Array,
    class_scores: Array,
    prototypes: Array | None,
    placement: Placement,
    settings: Settings,
    usual_overlap: float,
) -> Detections:
    check_label_count(class_scores.shape[1], settings.labels)
    boxes = from_centres(table[:, :4])
    rows, scores, classes = _survivors(
        boxes, class_scores, settings.nms_iou or usual_overlap, settings.max_detections
    )
    return _detections(table[rows], boxes[rows], scores, classes, prototypes, placement)


def _survivors(boxes: Array, class_scores: Array, overlap: float, most: int) -> tuple[Indices, Array, Array]:
    """The rows that NMS keeps, with the score and the id of each one's best class."""
    scores = class_scores.max(axis=1)
    rows = best_first(scores, _MOST_BEFORE_NMS)
    classes = class_scores[rows].argmax(axis=1)
    kept = nms(boxes[rows], classes, overlap, most)
    return rows[kept], scores[rows[kept]], classes[kept]


def nms(boxes: Array, classes: Array, threshold: float, most: int) -> Indices:
    """Greedy suppression within each class, of boxes that come best first."""
    kept: list[int] = []
    waiting = np.arange(len(boxes))
    while len(waiting) and len(kept) < most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        rivals = np.flatnonzero(classes[waiting] == classes[best])
        waiting = np.delete(waiting, rivals[iou(boxes[best], boxes[waiting[rivals]]) > threshold])
    return np.array(kept, np.int64)


def _detections(
    rows: Array, boxes: Array, scores: Array, classes: Array, prototypes: Array | None, placement: Placement
) -> Detections:
    boxes = placement.boxes_to_image(boxes.astype(np.float64), clip=True)
    if prototypes is None:
        return Detections(boxes, scores, classes)
    xs, ys = placement.pixel_centres(prototypes[0])
    encoded = []
    for mix, box in zip(
        rows[:, -len(prototypes) :], np.ceil(np.nan_to_num(boxes, posinf=0, neginf=0)), strict=True
    ):
        left, top, right, bottom = box.astype(int)
        inside = np.zeros(placement.image[::-1], bool, order="F")
        inside[top:bottom, left:right] = (
            sample(np.tensordot(mix, prototypes, 1), xs[left:right], ys[top:bottom]) > 0
        )
        encoded.append(masks.encode(inside))
    return Detections(boxes, scores, classes, encoded)


def _has_layout(name: str, outputs: Mapping[str, Array], placement: Placement, _: Settings) -> bool:
    layout = grid_family([values.shape for values in outputs.values()], placement.input)
    return name == (layout or (looks_end_to_end(outputs) and "yolo-end2end"))


# Any table fits the raw layouts, so a port with another head is known by its shape.
V5 = Decoder(fits, decode_v5, partial(_has_layout, "yolov5"), "yolo", dict)
V8 = Decoder(fits, decode_v8, partial(_has_layout, "yolov8"), "yolo", dict)
END_TO_END = Decoder(
    fits_end_to_end, decode_end_to_end, partial(_has_layout, "yolo-end2end"), "yolo", shown_whole
)
ROTATED = Decoder(fits, decode_rotated, raw=shown_whole)
