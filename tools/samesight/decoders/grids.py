"""Heads that leave their boxes relative to the cells of a grid.

YOLOX:    (1, cells, 4 + 1 + classes)   the centre's offset and the logarithm of the size, in strides
YOLOv5:   (1, 3 * cells, 4 + 1 + classes)   all after a sigmoid; by stride, then by anchor, then by cell
NanoDet:  for each stride, (1, cells, classes) of scores and (1, cells, 4 * bins) of logits for each edge's distance;
          or one table with both side by side
YuNet:    for each stride, two scores (1, cells, 1), boxes as YOLOX's (1, cells, 4), and five points (1, cells, 10)
"""

from functools import lru_cache
from itertools import groupby

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders import yolo_tables
from samesight.decoders.base import DETECTORS, Decoder, Outputs
from samesight.decoders.cells import grid, strides_of
from samesight.decoders.cells import level as cells_of
from samesight.decoders.scores import are_scores, check_label_count, softmax
from samesight.decoders.suppression import USUAL_NMS_IOU, best_classes, every_class, suppressed
from samesight.inputs.geometry import Placement, clipped
from samesight.inputs.settings import Settings, Size
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.result import Detections

# The defaults of their makers' own prediction code.
_YOLOX_NMS_IOU, _NANODET_NMS_IOU, _YUNET_NMS_IOU = 0.45, 0.6, 0.3
_EDGE_LOGITS = 32
YUNET_WIDTHS = [1, 1, 4, 10]
# YOLOv5's defaults for each stride, in pixels. A file with such a head does not hold its own.
_V5_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}


def _from_offsets(offsets: Array, cells: Array) -> Array:
    return from_centres(np.hstack([offsets[:, :2] + cells[:, :2], np.exp(offsets[:, 2:4])]) * cells[:, 2:])


def _levels(outputs: Outputs) -> list[list[Array]]:
    """The tables of each stride, finest first and narrowest first. Converters rename and reorder them."""
    if any(values.ndim != 3 or len(values) != 1 or values.dtype.kind != "f" for values in outputs.values()):
        return []
    tables = sorted(
        (values[0] for values in outputs.values()), key=lambda table: (-len(table), table.shape[1])
    )
    return [list(level) for _, level in groupby(tables, len)]


def _covers_a_grid(outputs: Outputs, placement: Placement) -> bool:
    return bool(strides_of(placement.input, sum(len(level[0]) for level in _levels(outputs))))


def _fits_yolox(outputs: Outputs) -> bool:
    return len(outputs) == 1 and any(level[0].shape[1] > 5 for level in _levels(outputs))


def _decode_yolox(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    [[table]] = outputs.values()
    found = best_classes(table[:, 5:] * table[:, 4:5], settings)
    boxes = _from_offsets(table[found.rows], grid(placement.input, len(table))[found.rows])
    return suppressed(found, boxes, placement, settings, _YOLOX_NMS_IOU)


@lru_cache(8)
def _v5_anchors(size: Size) -> Array:
    """(rows, 5): each one's column, row, stride, width and height."""
    return np.vstack(
        [
            np.hstack([cells, np.tile([stride, *anchor], (len(cells), 1))])
            for stride, anchors in _V5_ANCHORS.items()
            for cells in [cells_of(size, stride)]
            for anchor in anchors
        ]
    )


def _is_v5(outputs: Outputs, placement: Placement, _: Settings) -> bool:
    return (
        _fits_yolox(outputs)
        and len(_levels(outputs)[0][0]) == len(_v5_anchors(placement.input))
        and yolo_tables.head_of(outputs, placement.input) == "yolov5-cells"
    )


def _decode_v5(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    [[table]] = outputs.values()
    if len(anchors := _v5_anchors(placement.input)) != len(table):
        raise SamesightError(
            f"{len(table):,} rows are not YOLOv5's anchors for an input of {placement.input}. Try another --decoder."
        )
    found = best_classes(table[:, 5:] * table[:, 4:5], settings)
    doubled, anchors = 2 * table[found.rows, :4], anchors[found.rows]
    centres = (doubled[:, :2] - 0.5 + anchors[:, :2]) * anchors[:, 2:3]
    boxes = from_centres(np.hstack([centres, doubled[:, 2:] ** 2 * anchors[:, 3:]]))
    return suppressed(found, boxes, placement, settings, USUAL_NMS_IOU, clip=True)


def _nanodet_tables(outputs: Outputs) -> tuple[Array, Array] | None:
    """The scores and the edges' logits of all strides."""
    levels = _levels(outputs)
    if len(outputs) == len(levels) == 1 and levels[0][0].shape[1] > _EDGE_LOGITS:
        return levels[0][0][:, :-_EDGE_LOGITS], levels[0][0][:, -_EDGE_LOGITS:]
    if len(levels) < 2 or {tuple(table.shape[1] for table in level) for level in levels} != {
        (levels[0][0].shape[1], levels[0][-1].shape[1])
    }:
        return None
    # Of the two, the scores are the one that never goes below 0.
    scores, edges = map(np.vstack, zip(*(sorted(level, key=_logits_last) for level in levels), strict=True))
    return (scores, edges) if edges.shape[1] % 4 == 0 and edges.shape[1] > 4 else None


def _logits_last(table: Array) -> tuple[bool, bool]:
    return not are_scores(table).all(), table.shape[1] == _EDGE_LOGITS


def _is_nanodet(outputs: Outputs, placement: Placement, _: Settings) -> bool:
    tables = _nanodet_tables(outputs)
    return bool(
        tables
        and _covers_a_grid(outputs, placement)
        and are_scores(tables[0]).all()
        and not are_scores(tables[1]).all()
    )


def _decode_nanodet(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    tables = _nanodet_tables(outputs)
    assert tables is not None
    scores, edges = tables
    check_label_count(scores.shape[1], settings.labels)
    found, bins = every_class(scores), edges.shape[1] // 4
    cells = grid(placement.input, len(scores))[found.rows]
    near, far = np.hsplit(softmax(edges[found.rows].reshape(-1, 4, bins)) @ np.arange(bins), 2)
    # NanoDet-Plus, which is the one with a fourth stride in one table, measures from a cell's corner.
    is_plus = len(outputs) == 1 and len(strides_of(placement.input, len(scores))) == 4
    origins = cells[:, :2] + (0 if is_plus else 0.5)
    boxes = np.hstack([origins - near, origins + far]) * cells[:, 2:]
    inside = clipped(boxes, np.tile(placement.input, 2))
    return suppressed(found, inside, placement, settings, _NANODET_NMS_IOU, clip=True)


def _fits_yunet(outputs: Outputs) -> bool:
    return [[table.shape[1] for table in level] for level in _levels(outputs)] == [YUNET_WIDTHS] * 3


def _decode_yunet(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    is_face, is_object, offsets, points = map(np.vstack, zip(*_levels(outputs), strict=True))
    found = best_classes(np.sqrt(is_face.clip(0, 1) * is_object.clip(0, 1)), settings)
    cells = grid(placement.input, len(offsets))[found.rows]
    points = (points[found.rows].reshape(-1, 5, 2) + cells[:, None, :2]) * cells[:, None, 2:]
    return suppressed(
        found, _from_offsets(offsets[found.rows], cells), placement, settings, _YUNET_NMS_IOU, points=points
    )


YOLOX = Decoder(
    _fits_yolox,
    _decode_yolox,
    lambda outputs, placement, _: (
        _fits_yolox(outputs) and yolo_tables.head_of(outputs, placement.input) == "yolox"
    ),
    DETECTORS,
    dict,
)
V5_CELLS = Decoder(_fits_yolox, _decode_v5, _is_v5, DETECTORS, dict)
NANODET = Decoder(
    lambda outputs: bool(_nanodet_tables(outputs)), _decode_nanodet, _is_nanodet, DETECTORS, dict
)
YUNET = Decoder(
    _fits_yunet,
    _decode_yunet,
    lambda outputs, placement, _: _fits_yunet(outputs) and _covers_a_grid(outputs, placement),
    DETECTORS,
    dict,
)
