"""Decoders for heads that no built-in one reads."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.core.statistics import expit

_SIDE, _LITE_SIDE = 352, 320
_FASTEST_ANCHORS = {
    16: ((12.64, 19.39), (37.88, 51.48), (55.71, 138.31)),
    32: ((126.91, 78.23), (131.57, 214.55), (279.92, 258.87)),
}
_LITE_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}


def _cells(stride: int, side: int = _SIDE) -> Array:
    """(cells, 2): each one's column and row."""
    return np.indices((side // stride,) * 2)[::-1].reshape(2, -1).T


def _corners(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1).reshape(-1, 4)


def fastest_det(outputs: Mapping[str, Array]) -> tuple[Array, Array]:
    """From (1, 85, 22, 22): objectness, an offset, a size and the classes."""
    [planes] = outputs.values()
    rows = planes.reshape(85, -1).T.astype(np.float32)
    boxes = _corners(16 * (_cells(16) + np.tanh(rows[:, 1:3])), _SIDE * expit(rows[:, 3:5]))
    return boxes, rows[:, :1].clip(0) ** 0.6 * rows[:, 5:].clip(0) ** 0.4


def yolo_fastest(outputs: Mapping[str, Array]) -> tuple[Array, Array]:
    """From (cells, 95): three anchors' boxes, their objectness, and the classes that they share."""
    [table] = outputs.values()
    rows = table.reshape(-1, 95).astype(np.float32)
    cells = np.vstack([_cells(stride) for stride in _FASTEST_ANCHORS])[:, None]
    counts = [len(_cells(stride)) for stride in _FASTEST_ANCHORS]
    strides = np.repeat(list(_FASTEST_ANCHORS), counts)[:, None, None]
    anchors = np.repeat(list(_FASTEST_ANCHORS.values()), counts, axis=0)
    doubled = 2 * rows[:, :12].reshape(-1, 3, 4)
    boxes = _corners(strides * (cells + doubled[..., :2] - 0.5), anchors * doubled[..., 2:] ** 2)
    return boxes, (rows[:, 12:15, None] * rows[:, None, 15:]).reshape(-1, 80)


def yolov5_lite(outputs: Mapping[str, Array]) -> tuple[Array, Array]:
    """From (1, 6300, 85): for each stride and anchor, every cell's box, objectness and classes."""
    [table] = outputs.values()
    rows = table.reshape(-1, 85).astype(np.float32)
    priors = np.vstack(
        [
            np.hstack([cells, np.tile([stride, *anchor], (len(cells), 1))])
            for stride, anchors in _LITE_ANCHORS.items()
            for cells in [_cells(stride, _LITE_SIDE)]
            for anchor in anchors
        ]
    )
    doubled = 2 * rows[:, :4]
    centres = priors[:, 2:3] * (priors[:, :2] + doubled[:, :2] - 0.5)
    return _corners(centres, priors[:, 3:] * doubled[:, 2:] ** 2), rows[:, 4:5] * rows[:, 5:]


def rows_by_grid(outputs: Mapping[str, Array]) -> tuple[Array, Array]:
    """From a table for each grid, whose rows are a centre, a size, objectness and 80 classes."""
    rows = np.vstack([table.reshape(-1, 85) for table in outputs.values()]).astype(np.float32)
    return _corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:5] * rows[:, 5:]
