"""Which of YOLO's heads a table is from, and how its exporter has laid it out.

v5:          (1, anchors, 4 + 1 + classes + M)   centre and size, objectness, class scores
v8 and 11:   (1, 4 + classes + M, anchors)       centre and size, class scores
end-to-end:  (1, rows, 6 + M)                    corners, score, class
OBB:         (1, 4 + classes + 1, anchors)       centre and size, class scores, angle
  or:        (1, rows, 7)                        centre and size, score, class, angle
pose:        as v8 or end-to-end, with x, y and perhaps a score for each point in place of M

With masks there is a second output of M prototypes, (1, M, height, width), which each row's last M numbers mix.
"""

from collections.abc import Sequence

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.decoders.base import Outputs
from samesight.decoders.cells import LIST_LENGTH, is_in_place, strides_of
from samesight.decoders.scores import are_corners, are_fractions, are_scores, follow
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size

V5_ANCHORS_PER_CELL = 3
# Most anchors see nothing. A score that is usually above this is one given that there is an object.
_SPARSE = 0.05
_LARGEST_OFFSET = 50
_ROWS_SAMPLED = 500
# Of the input's side: the mean distance of sorted centres from an even spread.
_UNEVEN = 0.06


def grid_family(shapes: Sequence[tuple[int | None, ...]], size: Size) -> str | None:
    """The decoder, if the first table has one row for each anchor of a YOLO at this size."""
    table = next((shape for shape in shapes if len(shape) == 3), None)
    if table is None or min(rows := table[1] or 0, columns := table[2] or 0) < 5:
        return None
    if rows % V5_ANCHORS_PER_CELL == 0 and strides_of(size, rows // V5_ANCHORS_PER_CELL):
        return "yolov5"
    return "yolov8" if strides_of(size, columns) or (rows != LIST_LENGTH and strides_of(size, rows)) else None


def has_anchors_last(shape: Sequence[int], size: Size) -> bool:
    """shape: without the batch. Some converters put them first, which their number shows."""
    return bool(strides_of(size, shape[1])) or not grid_family([(1, shape[0], 5)], size)


def _is_table(values: Array) -> bool:
    return values.ndim == 3 and len(values) == 1 and values.dtype.kind == "f" and values.shape[2] != 4


def fits(outputs: Outputs) -> bool:
    return any(map(_is_table, outputs.values()))


def _table_name(outputs: Outputs, size: Size) -> str:
    def likeness(name: str) -> tuple[bool, bool]:
        table = outputs[name][0]
        on_a_grid = min(table.shape) > 4 and any(is_in_place(rows, size) for rows in (table, table.T))
        return on_a_grid, table.shape[1] >= 6 and not (table[:, 5] % 1 > 0).any()

    names = [name for name, values in outputs.items() if _is_table(values)]
    return max(names, key=likeness) if len(names) > 1 else names[0]


def split(outputs: Outputs, size: Size) -> tuple[Array, Array | None]:
    """The table without its batch, and the prototypes with their channels first."""
    table = outputs[_table_name(outputs, size)][0].astype(np.float32, copy=False)
    # A torch module also returns the heads' feature maps, so prototypes are the only map.
    maps = [values for values in outputs.values() if values.ndim == 4]
    if len(maps) != 1:
        return table, None
    prototypes = (np.moveaxis(maps[0], 3, 1) if _has_channels_last(maps[0], size) else maps[0])[0]
    rows, count = table.T if strides_of(size, table.shape[1]) else table, len(prototypes)
    # Scores are never below 0 and mostly near it, unlike the weights of a mix.
    last = rows[:: len(rows) // _ROWS_SAMPLED + 1, -count:]
    ends_in_scores = (
        grid_family([(1, *table.shape)], size) and (last >= 0).all() and np.median(last) < _SPARSE
    )
    has_room = count + 4 < max(rows.shape) and rows.shape[1] != 6
    return table, prototypes.astype(np.float32) if has_room and not ends_in_scores else None


def mixes_in(prototypes: Array | None) -> int:
    return 0 if prototypes is None else len(prototypes)


def is_final(decoder: str, shape: Sequence[int], size: Size) -> bool:
    """Whether the table lists detections, and not anchors."""
    on_a_grid = grid_family([(1, *shape)], size)
    return decoder == "yolo-end2end" or (
        not on_a_grid and (shape[1] == 7 if decoder == "yolo-obb" else decoder == "yolo-pose")
    )


def is_transposed(decoder: str, shape: Sequence[int], size: Size) -> bool:
    return decoder != "yolov5" and not is_final(decoder, shape, size) and has_anchors_last(shape, size)


def box_units(decoder: str, shape: Sequence[int], size: Size) -> Array:
    """Factors for a table of this shape, (1, _, _), that turn boxes in fractions of the input into pixels."""
    transposed = is_transposed(decoder, shape[1:], size)
    units = np.ones(shape[1 if transposed else 2], np.float32)
    if decoder != "yolox":
        units[:4] = np.tile(size, 2)[: len(units)]
    return units[:, None] if transposed else units


def point_columns(rows: Array, final: bool, settings: Settings) -> tuple[int, int]:
    """The first column of the keypoints, and how many numbers each has."""
    sample = np.nan_to_num(rows[:: len(rows) // _ROWS_SAMPLED + 1], posinf=0, neginf=0)
    are_xs = follow(sample, sample[:, 0]) & (not final)
    start = 6 if final else 4 + (len(settings.labels) or max(int(are_xs[4:].argmax()), 1))
    rest = rows.shape[1] - start
    shown = 2 if rest % 3 or are_xs[start + 2 :: 3].any() else 3
    width = rest // settings.keypoints if settings.keypoints else shown
    if rest <= 0 or width not in (2, 3) or rest % width:
        raise SamesightError(
            f"rows of {rows.shape[1]} numbers do not end in whole keypoints. Check --labels and --keypoints."
        )
    return start, width


def arranged(decoder: str, outputs: Outputs, placement: Placement, settings: Settings) -> Outputs:
    """Exports for int8 give positions as fractions, to hold them beside the scores, and have the channels last."""
    name = _table_name(outputs, placement.input)
    table, size = outputs[name][0], placement.input
    transposed = is_transposed(decoder, table.shape, size)
    rows = table.T if transposed else table
    units = np.ones(rows.shape[1], np.float32)
    columns: list[Array] = [np.arange(4).reshape(2, 2)] if len(units) > 4 else []
    if decoder == "yolo-pose":
        start, width = point_columns(rows, is_final(decoder, table.shape, size), settings)
        columns.append(np.arange(start, len(units), width)[:, None] + [0, 1])
    for positions in columns:
        if are_fractions(rows[:, positions.ravel()]):
            units[positions] = size
    changed = {name: outputs[name] * (units[:, None] if transposed else units)} if (units != 1).any() else {}
    planes = {
        name: np.moveaxis(values, 3, 1)
        for name, values in outputs.items()
        if _has_channels_last(values, size)
    }
    return {**outputs, **changed, **planes}


def _has_channels_last(values: Array, size: Size) -> bool:
    def spans_the_input(height: int, width: int) -> bool:
        return height * size.width == width * size.height

    # Where both would do, prototypes are a quarter of the input's size.
    return (
        values.ndim == 4
        and spans_the_input(*values.shape[1:3])
        and (not spans_the_input(*values.shape[2:]) or values.shape[1] == values.shape[2] != values.shape[3])
    )


def head_of(outputs: Outputs, size: Size) -> str | None:
    """The decoder that the shapes and the values point to."""
    if not fits(outputs):
        return None
    table, prototypes = split(outputs, size)
    family, mixes = grid_family([(1, *table.shape)], size), mixes_in(prototypes)
    transposed = family == "yolov8" and has_anchors_last(table.shape, size)
    rows = table.T if transposed else table
    if rows.shape[1] <= 4 + mixes:
        return None
    # An overflow is the verdict's to name.
    rows = np.nan_to_num(rows[:, : rows.shape[1] - mixes], posinf=0, neginf=0)
    if not family:
        return _final_head(rows)
    scores = are_scores(rows[:, 4:])
    if are_corners(rows[:, :4]):
        return _final_head(rows) if rows.shape[1] == 6 and not transposed else None
    if family == "yolov5":
        return _v5_head(rows, bool(mixes)) if scores.all() and len(scores) > 1 else None
    in_place = is_in_place(rows, size)
    if not in_place and sum(values.ndim == 3 for values in outputs.values()) > 1:
        return None
    # Offsets are from each one's cell, and not from the corner of the input.
    if not in_place and np.abs(rows[:, :4]).max() < _LARGEST_OFFSET and (rows[:, :4] < 0).any():
        return "yolox" if scores.all() and len(scores) > 1 and not transposed else None
    if in_place and (xs := follow(rows[:, 5:-1], rows[:, 0]) & follow(rows[:, 6:], rows[:, 1])).any():
        return "yolo-pose" if scores[: xs.argmax() + 1].all() and not mixes else None
    usual = np.median(np.abs(rows[:, 4:]), axis=0)
    ends_in_angles = len(scores) > 1 and not mixes and np.abs(rows[:, -1]).max() < 2 * np.pi and transposed
    if ends_in_angles and scores[:-1].all() and (not scores[-1] or usual[-1] > _SPARSE > usual[:-1].max()):
        return "yolo-obb"
    if not scores.all():
        return None
    has_objectness = (
        not transposed
        and len(scores) > 1
        and (usual[0] > 0.5 or np.median(rows[:, 5:].max(axis=1)) > _SPARSE)
    )
    return "yolov5" if has_objectness else family


def _v5_head(rows: Array, has_masks: bool) -> str | None:
    """Decoded centres cover the input evenly, in any order of the rows. Offsets from a cell crowd around its middle."""
    evenly = np.linspace(0, 1, len(rows))[:, None]
    is_uneven = rows[:, :4].any() and np.abs(np.sort(rows[:, :2], axis=0) - evenly).mean() > _UNEVEN
    if not (is_uneven and are_fractions(rows[:, :4])):
        return "yolov5"
    # The next row must be the next cell, and not the same cell's next anchor.
    near, far = (np.abs(rows[step:, 2:4] - rows[:-step, 2:4]).mean() for step in (1, V5_ANCHORS_PER_CELL))
    return "yolov5-cells" if are_scores(rows[:, :4]).all() and near < far and not has_masks else None


def _final_head(rows: Array) -> str | None:
    width = rows.shape[1]
    if width < 6 or (rows[:, 5] % 1).any() or not are_scores(rows[:, 4:5].clip(min=0)).all():
        return None
    if width == 7:
        return "yolo-obb" if np.abs(rows[:, 6]).max(initial=0) < 2 * np.pi else None
    if (rows[:, 2:4] < rows[:, :2]).any(axis=1).sum() > len(rows) / 10:
        return None
    return "yolo-end2end" if width == 6 else "yolo-pose" if width % 3 == 0 or width % 2 == 0 else None
