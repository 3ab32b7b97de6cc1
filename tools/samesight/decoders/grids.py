"""Heads that leave their boxes relative to the cells of a grid, finest stride first and row by row.

YOLOX:    (1, cells, 4 + 1 + classes)   the centre's offset and the logarithm of the size, in strides
NanoDet:  for each stride, (1, cells, classes) of scores and (1, cells, 4 * bins) of logits for each edge's distance
"""

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders import yolo
from samesight.decoders.base import Decoder, Outputs
from samesight.decoders.scores import softmax
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size
from samesight.tasks.detections.result import RECORDED_FROM, Detections

_STRIDES = (8, 16, 32, 64)
# The defaults of their makers' own prediction code.
_YOLOX_NMS_IOU, _NANODET_NMS_IOU = 0.45, 0.6


def _grid(size: Size, count: int) -> tuple[Array, Array]:
    """(count, 2): each cell's column and row. (count, 1): its stride."""
    levels: list[Array] = []
    for stride in _STRIDES:
        rows, columns = np.indices((-(-size.height // stride), -(-size.width // stride))).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full(len(rows), stride)]))
        if len(cells := np.vstack(levels)) == count:
            return cells[:, :2], cells[:, 2:]
    raise SamesightError(f"{count:,} rows are no grid over an input of {size}. Try another --decoder.")


def decode_yolox(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    [[table]] = outputs.values()
    cells, strides = _grid(placement.input, len(table))
    boxes = np.hstack([table[:, :2] + cells, np.exp(table[:, 2:4])]) * strides
    return yolo.suppress(boxes, table[:, 5:] * table[:, 4:5], None, placement, settings, _YOLOX_NMS_IOU)


def _fits_yolox(outputs: Outputs) -> bool:
    return len(outputs) == 1 and yolo.fits(outputs) and next(iter(outputs.values())).shape[2] > 5


def _nanodet_tables(outputs: Outputs) -> list[list[Array]]:
    named = ([x for name, x in outputs.items() if word in name and x.ndim == 3] for word in ("cls", "dis"))
    return [sorted((values[0] for values in tables), key=len, reverse=True) for tables in named]


def _fits_nanodet(outputs: Outputs) -> bool:
    scores, edges = _nanodet_tables(outputs)
    return bool(scores) and [*map(len, scores)] == [*map(len, edges)] and edges[0].shape[1] % 4 == 0


def decode_nanodet(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    scores, edges = map(np.vstack, _nanodet_tables(outputs))
    rows = ~(scores.max(axis=1) < RECORDED_FROM)
    cells, strides = (values[rows] for values in _grid(placement.input, len(scores)))
    bins = edges.shape[1] // 4
    near, far = np.hsplit(softmax(edges[rows].reshape(-1, 4, bins)) @ np.arange(bins), 2)
    boxes = np.hstack([cells + 0.5 + (far - near) / 2, near + far]) * strides
    return yolo.suppress(boxes, scores[rows], None, placement, settings, _NANODET_NMS_IOU)


YOLOX = Decoder(_fits_yolox, decode_yolox, raw=dict)
NANODET = Decoder(_fits_nanodet, decode_nanodet, lambda outputs, *_: _fits_nanodet(outputs), raw=dict)
